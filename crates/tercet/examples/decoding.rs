//! A decoding loop: a batch of requests, each with its own settings, over a model of pairs of letters.

use tercet::ndarray::{Array2, Axis};
use tercet::{FixedDimensions, Logprobs, Result, SampleLogits};

const TEXT: &str = "the rain in the plain ran into the river and the river ran into the sea ";

fn main() -> Result<()> {
    let mut counts = Array2::<f32>::zeros((128, 128));
    for pair in TEXT.as_bytes().windows(2) {
        counts[(pair[0].into(), pair[1].into())] += 1.0;
    }
    let next_logits = counts.mapv(f32::ln);

    // With a seed each, a request's text doesn't depend on the others in its batch.
    let (temperatures, seeds) = ([0.0, 0.7, 1.5], [1, 2, 3]);
    let sampler = SampleLogits::new().temperature(&temperatures).top_p(0.9).seed(&seeds);
    let (mut texts, mut scores) = ([const { String::new() }; 3], [0.0; 3]);
    let mut last = vec![usize::from(b' '); 3];
    for step in 0..40 {
        let logits = next_logits.select(Axis(0), &last);
        let tokens = sampler.clone().step(step).draw_with_logprobs::<f32>(&logits, Logprobs::Raw)?;
        last = tokens.indices.into_vector()?.to_vec();
        for request in 0..3 {
            texts[request].push(char::from(last[request] as u8));
            scores[request] += tokens.logprobs[request];
        }
    }
    for ((text, score), temperature) in texts.iter().zip(scores).zip(temperatures) {
        println!("temperature {temperature}: {text:?}, log-probability {score:.1}");
    }
    Ok(())
}
