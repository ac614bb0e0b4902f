import calls
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from common import Common, Framework, finite_differences
from modes import Compiled, each
from numpy.testing import assert_allclose, assert_array_equal

import tercet
from tercet._frameworks.jax.versions import enable_x64


@pytest.fixture
def x64():
    with enable_x64(True):
        yield


@pytest.mark.usefixtures("x64")
class Jax(Framework):
    kind, array = jax.Array, staticmethod(jnp.asarray)

    def bfloat16(self, values):
        return jnp.array(values, jnp.bfloat16)

    def gradients(self, loss, *arrays):
        return jax.grad(loss, range(len(arrays)))(*arrays)


class TestEager(Jax, Common):
    test_the_global_seed_repeats_a_run = None  # JAX has none


class TestJit(Jax, Compiled):
    compile = staticmethod(jax.jit)
    test_every_draw_is_fresh_and_follows_the_global_seed = None


@pytest.mark.usefixtures("x64")
@each(calls.WITH_GRADIENTS)
def test_forward_mode_and_higher_orders(rng, function):
    point, direction = (calls.X, calls.Y), tuple(rng.normal(size=(2, *calls.X.shape)))

    def loss(x, y):
        return jnp.sin(function(x, y)).sum()

    def slope(x, y):
        return jax.jvp(loss, (x, y), direction)[1]

    def along(gradients):
        return sum((gradient * step).sum() for gradient, step in zip(gradients, direction, strict=True))

    gradients = jax.jit(jax.grad(loss, (0, 1)))
    got, over_forward, over_reverse = jax.jit(
        lambda *point: (*jax.value_and_grad(slope, (0, 1))(*point), jax.jvp(gradients, point, direction)[1])
    )(*point)
    assert_allclose(got, along(gradients(*point)), 1e-10)
    differences = finite_differences(lambda *a: along(map(np.asarray, gradients(*a))), point, 1)
    for first, second, want in zip(over_forward, over_reverse, differences, strict=True):
        assert_allclose([first, second], [want, want], 1e-5, 1e-5)


def test_derivatives_subtract_in_float64_without_x64():
    x, y = jnp.array([[10_000.0, 10_000]]), np.array([[10_003.0, 10_004]], "f4")
    hessian = jax.hessian(lambda x: tercet.cdist(x, y).sum())(x)
    assert hessian.dtype == np.float32
    assert_allclose(hessian.reshape(2, 2), np.array([[16, -12], [-12, 9]]) / 125, 1e-6)


@pytest.mark.parametrize("transform", [jax.jacfwd, jax.hessian])
def test_forward_mode_refuses_a_missing_gradient(transform):
    for function, cause in [(calls.canberra, "canberra has no"), (calls.weighted, "with respect to w")]:
        with pytest.raises(Exception, match=cause):
            transform(lambda y, function=function: function(calls.X, y).sum())(jnp.asarray(calls.Y))


def test_draws_from_numpys_weights_are_not_frozen():
    for draw in [
        lambda: tercet.multinomial(calls.MANY, 3),
        lambda: tercet.sample_logits(calls.MANY),
        lambda: tercet.multinomial(calls.MANY, 3, seed=np.random.default_rng()),
        lambda: tercet.WeightedSampler(calls.MANY).sample(3),
    ]:
        with pytest.raises(ValueError, match="drawn only once"):
            jax.jit(draw)()


def test_an_exported_program():
    pytest.importorskip("jax.export")
    function = jax.jit(jax.grad(lambda x, y: calls.cdist(x, y).sum()))
    x, y = calls.X.astype("f4"), calls.Y.astype("f4")
    unchecked = [jax.export.DisabledSafetyCheck.custom_call("tercet")]
    assert_array_equal(
        jax.export.export(function, disabled_checks=unchecked)(x, y).call(x, y), function(x, y)
    )


def test_a_version_too_old(fresh_python):
    code = "import jax; jax.__version__ = '0.5.3'; tercet.trapezoid(jax.numpy.ones(2))"
    assert "ImportError: tercet needs jax 0.6 or later, not 0.5.3" in fresh_python(code)


@each(calls.WITH_GRADIENTS)
def test_jit_and_vmap_give_each_items_gradients(function):
    first, *rest = calls.X, calls.Y
    gradients = jax.value_and_grad(lambda *a: jnp.sin(function(*a)).sum(), (0, 1))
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
        for mapped, got, want in zip(together, alone, search(x, mask, 0.75), strict=True):
            assert_array_equal([mapped[item], got], [want, want])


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


def test_gradients_over_devices(fresh_python):
    code = """
        import jax
        jax.config.update("jax_num_cpu_devices", 2)
        P, mesh = jax.sharding.PartitionSpec, jax.sharding.Mesh(jax.devices("cpu"), "rows")
        try:
            from jax import shard_map
        except ImportError:
            from jax.experimental.shard_map import shard_map
        cdist = shard_map(tercet.cdist, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))
        gradients = jax.jit(jax.grad(lambda x, y: cdist(x, y).sum(), (0, 1)))
        print([g.tolist() for g in gradients(jax.numpy.array([[1.0], [2]]), jax.numpy.zeros((1, 1)))])

        for kind in jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit:
            mesh = jax.make_mesh((2,), ("rows",), axis_types=(kind,))
            with jax.set_mesh(mesh) if hasattr(jax, "set_mesh") else jax.sharding.use_mesh(mesh):
                x = jax.device_put(np.array([[1, 1], [2, 1]], "f4"), jax.NamedSharding(mesh, P("rows")))
                gradient = jax.grad(lambda x: tercet.pdist(x).sum() + tercet.trapezoid(x).sum())
                print(gradient(x).tolist(), jax.jit(gradient)(x).tolist())
    """
    printed = fresh_python(code)
    assert "[[[1.0], [1.0]], [[-2.0]]]" in printed
    assert printed.count("[[-0.5, 0.5], [1.5, 0.5]]") == 4, printed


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
        (lambda x: tercet.grouped_trapezoid(x[0, :2], [0, 1], [5, 5]), ValueError, "grouped_trapezoid"),
        (lambda x: tercet.trapezoid(x, max_gap=x[0, 0]), (TypeError, ValueError), "max_gap"),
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
