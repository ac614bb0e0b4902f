import json
import re
import runpy
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_digits(tmp_path, capsys):
    runpy.run_path(str(EXAMPLES / "digits.py"))["main"](tmp_path / "plot.png")
    assert "right for 96.2% of 797" in capsys.readouterr().out
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_clusters(capsys):
    runpy.run_path(str(EXAMPLES / "clusters.py"), run_name="__main__")
    assert capsys.readouterr().out == "3 clusters, 0 points of noise\n"


def test_decoding():
    decode = runpy.run_path(str(EXAMPLES / "decoding.py"))["decode"]
    batch = decode([1, 2, 3], [0.0, 0.8, 1.5])
    assert batch[1:2] == decode([2], [0.8])
    assert len(set(batch)) == 3


def test_energy(tmp_path, capsys):
    runpy.run_path(str(EXAMPLES / "energy.py"))["main"](tmp_path / "plot.png")
    days = np.array([line.split()[2:] for line in capsys.readouterr().out.splitlines()[1:]], float)
    np.testing.assert_allclose(days[[1, 2, 4]], [[48, 24], [47, 23], [np.nan, np.nan]], atol=0.1)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_pharmacokinetics(capsys):
    runpy.run_path(str(EXAMPLES / "pharmacokinetics.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[1].split()[2:] == ["16.65", "16.65"]


def test_registration(capsys):
    runpy.run_path(str(EXAMPLES / "registration.py"), run_name="__main__")
    assert capsys.readouterr().out == "turned by 12°, shifted by [0.3 0.2 0.1]\n"


def test_semantic_search(tmp_path, capsys):
    angles = {"Ġriver": 0, "ĠRiver": 1, "iver": 2, "Ġstream": 30, "Ġlake": 60, "Ġdesk": 120}
    embeddings = np.exp(1j * np.radians([*angles.values()])).view(float).reshape(-1, 2)
    save_file({"transformer.wte.weight": embeddings}, tmp_path / "model.safetensors")
    (tmp_path / "vocab.json").write_text(json.dumps({token: row for row, token in enumerate(angles)}))
    main = runpy.run_path(str(EXAMPLES / "semantic_search.py"))["main"]
    main(tmp_path, tmp_path / "index", ["river"], k=2)
    (tmp_path / "model.safetensors").unlink()  # the saved index is enough now
    main(tmp_path, tmp_path / "index", ["desk", "sea"], k=1)
    lines = ["river: stream 0.87, lake 0.50", "desk: lake 0.50", "sea: not among the model's tokens"]
    assert capsys.readouterr().out.splitlines() == lines


def test_generate(rng):
    shapes = {"ln_1": [64], "attn.c_attn": [64, 192], "attn.c_proj": [64, 64], "ln_2": [64]}
    shapes = {
        f"h.0.{name}": shape
        for name, shape in (shapes | {"mlp.c_fc": [64, 9], "mlp.c_proj": [9, 64]}).items()
    }
    shapes |= {"wte": [30, 64], "wpe": [9, 64], "ln_f": [64]}
    model = {f"{name}.weight": rng.normal(0, 0.3, shape) for name, shape in shapes.items()}
    model |= {f"{name}.bias": np.zeros(shape[-1]) for name, shape in shapes.items()}
    generate = runpy.run_path(str(EXAMPLES / "generate.py"))["generate"]
    texts, scores = generate(model, [3, 4], [1, 2, 3], 6)
    assert texts[1].tolist() == generate(model, [3, 4], [2], 6)[0][0].tolist() != texts[0].tolist()
    assert (scores < 0).all()


def test_particle_filter(tmp_path, capsys):
    runpy.run_path(str(EXAMPLES / "particle_filter.py"))["main"](tmp_path / "plot.png")
    truth, estimate = map(float, re.findall(r"[\d.]+", capsys.readouterr().out))
    assert abs(truth - estimate) < 1
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
