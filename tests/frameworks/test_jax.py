import jax
import jax.numpy as jnp
import numpy as np
import pytest
from common import Common, each_differentiable
from numpy.testing import assert_allclose, assert_array_equal

import tercet


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.mark.usefixtures("x64")
class TestJax(Common):
    kind, array = jax.Array, staticmethod(jnp.asarray)
    test_the_global_seed_repeats_a_run = None  # JAX has none

    def bfloat16(self, values):
        return jnp.array(values, jnp.bfloat16)

    def gradients(self, loss, *arrays):
        return jax.grad(loss, range(len(arrays)))(*arrays)


@each_differentiable
def test_jit_and_vmap_give_each_items_gradients(call):
    function, first, *rest = call
    gradients = jax.value_and_grad(lambda *a: jnp.sin(function(*a)).sum(), range(len(call) - 1))
    items, rest = jnp.stack([first, 2 * first + 1]), [*map(jnp.asarray, rest)]
    together = jax.jit(jax.vmap(gradients, (0, *[None] * len(rest))))(items, *rest)
    for index, item in enumerate(items):
        for got, want in zip(*map(jax.tree.leaves, (together, gradients(item, *rest))), strict=True):
            assert_allclose(got[index], want, rtol=1e-4, atol=1e-5)


def test_traced_masks_and_boxes(rng):
    x, masks = rng.random((6, 2), "f4"), rng.random((3, 6)) < 0.6

    def search(x, mask, box):
        return tercet.nearest(x, k=4, x_mask=mask, boxsize=box, radius=0.4)

    together = jax.jit(jax.vmap(search, (None, 0, None)))(x, masks, 0.75)
    for item, mask in enumerate(masks):
        alone = jax.jit(search)(x, mask, 0.75)
        for each, got, want in zip(together, alone, search(x, mask, 0.75), strict=True):
            assert_array_equal([each[item], got], [want, want])


def test_traced_seeds_steps_and_options(rng):
    weights = rng.random((3, 50), "f4")
    drawn = jax.jit(lambda w, seed, step: tercet.multinomial(w, 5, False, seed, step=step))(weights, 7, 9)
    assert_array_equal(drawn, tercet.multinomial(weights, 5, False, 7, step=9), strict=True)
    options = {
        "temperature": np.array([0, 0.5, 2], "f4"),
        "top_k": np.array([1, -1, 4]),
        "seed": np.arange(3),
    }
    drawn = jax.jit(lambda w, options: tercet.sample_logits(w, **options))(weights, options)
    assert_array_equal(drawn, tercet.sample_logits(weights, **options).astype("i4"), strict=True)


@pytest.mark.parametrize("key", [jax.random.key, jax.random.PRNGKey])
def test_a_key_is_its_seed(key):
    weights, draw = jnp.ones(1000), lambda w, seed: tercet.multinomial(w, 5, seed=seed)
    want = draw(np.ones(1000), 7)
    assert_array_equal(draw(weights, key(7)), want)
    assert_array_equal(jax.jit(draw)(weights, key(7)), want)
    keys = jax.random.split(key(0), 3)
    assert_array_equal(jax.vmap(draw, (None, 0))(weights, keys), [draw(weights, key) for key in keys])


def test_old_style_keys_for_rows():
    logits, keys = jnp.zeros((2, 1000)), jax.random.split(jax.random.PRNGKey(0))
    assert_array_equal(
        *(tercet.sample_logits(logits, seed=k) for k in (keys, jax.random.wrap_key_data(keys)))
    )
    with pytest.raises(ValueError, match="could be one PRNGKey or a seed for each row"):
        tercet.sample_logits(logits, seed=keys[0])


def test_the_gradient_of_a_python_number():
    assert jax.grad(lambda dx: tercet.trapezoid(jnp.ones(4), dx=dx))(2.0) == 3


def test_shard_map_sums_gradients_over_devices(fresh_python):
    code = """
        import jax
        jax.config.update("jax_num_cpu_devices", 2)
        P, mesh = jax.sharding.PartitionSpec, jax.sharding.Mesh(jax.devices("cpu"), "rows")
        cdist = jax.shard_map(tercet.cdist, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))
        gradients = jax.jit(jax.grad(lambda x, y: cdist(x, y).sum(), (0, 1)))
        print([g.tolist() for g in gradients(jax.numpy.array([[1.0], [2]]), jax.numpy.zeros((1, 1)))])
    """
    assert "[[[1.0], [1.0]], [[-2.0]]]" in fresh_python(code)


def test_all_seed_bits_count_without_x64():
    drawn = jax.jit(lambda w: tercet.multinomial(w, 9, seed=2**63 + 5))(jnp.ones(1000))
    assert_array_equal(drawn, tercet.multinomial(np.ones(1000), 9, seed=2**63 + 5))


def test_integers_give_the_default_float():
    assert jax.jit(tercet.trapezoid)(jnp.arange(3)).dtype == np.float32


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: tercet.multinomial(x, 1), ValueError, "seed must be an integer or a key"),
        (
            lambda x: tercet.sample_logits(x, seed=[1, None, 2]),
            ValueError,
            "seed must be an integer or a key",
        ),
        (lambda x: tercet.multinomial(x, 1, seed=2**64), ValueError, "seed must be from 0"),
        (
            lambda x: tercet.multinomial(x, 1, seed=0, step=0.5),
            TypeError,
            "step must be an integer, not float",
        ),
        (lambda x: tercet.multinomial(x, 1, seed=0, dtype="f4"), ValueError, "dtype must be int32 or int64"),
        (lambda x: tercet.multinomial(x, 1, seed=0, dtype="tiny"), TypeError, "dtype must be int32 or int64"),
        (lambda x: tercet.multinomial(-x, 1, seed=0), Exception, "row 0"),
        (lambda x: tercet.within(x, x, 1), ValueError, "within has no gradient and can't be compiled"),
        (lambda x: tercet.cdist(x, x[:, :2]), ValueError, "as many columns"),
        (lambda x: tercet.cdist(x, x, "cosine"), TypeError, "a name goes in metric="),
        (lambda x: tercet.cdist(x, x, x[0, 0]), TypeError, "p must be"),
        (lambda x: tercet.nearest(x, k=3), ValueError, "k must be at most"),
        (lambda x: tercet.nearest(x, x_mask=x[0]), TypeError, "x_mask must be boolean"),
        (lambda x: tercet.nearest(x, y_mask=x > 0), ValueError, "y_mask must have an entry for each"),
        (lambda x: tercet.nearest(x, radius=x[0, 0]), TypeError, "radius must be"),
        (lambda x: tercet.paired(x, x[:2]), ValueError, "don't broadcast"),
        (lambda x: tercet.trapezoid(x, dim=2), np.exceptions.AxisError, "dim"),
        (lambda x: tercet.cumulative_trapezoid(x, initial=x[0]), TypeError, "initial must be one number"),
        (
            jax.hessian(lambda x: tercet.pdist(x).sum()),
            (TypeError, NotImplementedError),
            "second|forward-mode",
        ),
    ],
)
def test_refusals_under_jit(call, error, cause):
    with pytest.raises(error, match=cause):
        jax.block_until_ready(jax.jit(call)(jnp.eye(3)))


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, lambda function: jax.jit(jax.grad(function))])
def test_an_index_cannot_be_traced(transform):
    index = tercet.Index(np.eye(3))
    with pytest.raises(ValueError, match="x of an Index can't be compiled"):
        transform(lambda x: index.nearest(x).distances.sum())(jnp.eye(3))
