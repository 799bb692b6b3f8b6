"""What is particular to PyTorch, CuPy and JAX in to_device and to_host, on a real GPU."""

import copy

import numpy as np
import pytest

import doorbell
from standins import ON_REAL_GPU

if not ON_REAL_GPU:
    pytest.skip("needs a GPU", allow_module_level=True)
torch = pytest.importorskip("torch")
nn = torch.nn


def test_a_module_moves_in_place_and_its_optimizer_goes_on():
    model = nn.Sequential(nn.Embedding(9, 4), nn.BatchNorm1d(4), nn.Linear(4, 9)).double()
    model[2].weight = model[0].weight
    twin, tokens = copy.deepcopy(model), torch.arange(9)
    optimizers = [torch.optim.SGD(each.parameters(), 0.1) for each in (model, twin)]
    for each in model, twin:
        each(tokens).square().sum().backward()
    assert doorbell.to_device(model) is model and model[2].weight is model[0].weight
    twin.cuda()
    for each, optimizer in zip((model, twin), optimizers, strict=True):
        each(tokens.cuda()).square().sum().backward()
        optimizer.step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert doorbell.to_host(model) is model and model[2].weight is model[0].weight
    assert model[0].weight.grad.is_cpu
    torch.testing.assert_close(model.state_dict(), twin.cpu().state_dict())


def test_a_state_dicts_tied_weights_stay_tied():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)).bfloat16()
    model[1].weight = model[0].weight
    there = doorbell.to_device(model.state_dict())
    for state in there, doorbell.to_host(there):
        assert state["0.weight"].data_ptr() == state["1.weight"].data_ptr() and state._metadata
        torch.testing.assert_close(state, model.state_dict(), check_device=False)


@pytest.mark.filterwarnings("error")
def test_a_recurrent_network_and_its_packed_input():
    network = nn.LSTM(3, 5)
    packed = nn.utils.rnn.pack_sequence([torch.randn(4, 3), torch.randn(2, 3)])
    expected = network(packed)[0].data
    network, packed = doorbell.to_device((network, packed))
    torch.testing.assert_close(network(packed)[0].data.cpu(), expected, atol=1e-2, rtol=0)


def test_a_batch_that_moves_itself_in_place():
    class Batch:
        def to(self, device):
            self.x = torch.ones(1, device=device)

    assert doorbell.to_device(Batch()).x.is_cuda and doorbell.to_host([Batch()])[0].x.is_cpu


def test_parameters_stay_parameters_and_gradients_flow_through_other_tensors():
    parameter, leaf = nn.Parameter(torch.ones(3)), torch.ones(3, requires_grad=True)
    moved, doubled = doorbell.to_device([parameter, leaf * 2])
    assert type(moved) is nn.Parameter and moved.is_leaf and moved.is_cuda
    doorbell.to_host(doubled * moved).sum().backward()
    assert leaf.grad.tolist() == moved.grad.tolist() == [2, 2, 2]


def test_tensors_of_every_form_arrive_as_with_to():
    image, waves = torch.randn(2, 3, 4, 5), torch.randn(3, dtype=torch.complex64)
    for tensor in [
        image.contiguous(memory_format=torch.channels_last),
        image.mT,
        image[..., ::2],
        image[:1].expand(2, 3, 4, 5),
        image.pin_memory(),
        image > 0,
        waves.conj(),
        waves.conj().imag,
        image.to_sparse(),
    ]:
        there = doorbell.to_device(tensor)
        torch.testing.assert_close(there, tensor.cuda())
        torch.testing.assert_close(doorbell.to_host(there), tensor)
    assert doorbell.to_device(image.mT).stride() == image.mT.stride()
    assert doorbell.to_host(image.cuda()[..., 1]).equal(image[..., 1])
    assert doorbell.to_device(there) is there and doorbell.to_host(image) is image


def test_memory_that_the_allocator_reuses_is_written_after_its_last_reader():
    with torch.cuda.stream(torch.cuda.Stream()):
        old = torch.ones(4 << 20, device="cuda")
        address = old.data_ptr()
        torch.cuda._sleep(200_000_000)
        total = old.sum()
        del old
        new = doorbell.to_device(torch.zeros(4 << 20))
        assert new.data_ptr() == address and total == 4 << 20 and not new.any()


def test_the_device_or_the_arrays_choose_the_framework():
    cupy, jax = pytest.importorskip("cupy"), pytest.importorskip("jax")
    array = np.ones(3, "f4")
    on_cpu = jax.device_put(array, jax.devices("cpu")[0])
    assert doorbell.to_device(array).is_cuda
    assert doorbell.to_device(on_cpu, torch.device("cuda", 0)).is_cuda
    assert isinstance(doorbell.to_device(torch.ones(3), cupy.cuda.Device(0)), cupy.ndarray)
    assert doorbell.to_device(array, jax.devices()[0]).committed
    assert doorbell.to_device(on_cpu).devices() == {jax.devices()[0]}
    assert np.array_equal(doorbell.to_host(cupy.arange(9)[::-2]), np.arange(9)[::-2])
    with pytest.raises(TypeError, match="only PyTorch"):
        doorbell.to_device(torch.ones(3, requires_grad=True), framework="cupy")
    with pytest.raises(ValueError, match="Module"):
        doorbell.to_device(nn.Linear(1, 1), framework="jax")


def test_jax_gets_its_own_types_and_a_new_buffer_each_time():
    jax = pytest.importorskip("jax")
    first, second = (doorbell.to_device(np.array(n), framework="jax") for n in (1, 2))
    assert (first.dtype, first + second, first, jax.numpy.zeros((), "i4")) == ("i4", 3, 1, 0)
    labels = doorbell.to_device(torch.arange(5), framework="jax")
    key, nibbles = jax.random.key(0), jax.numpy.ones(4, "int4")
    back = doorbell.to_host([labels, key, nibbles])
    assert back[0].tolist() == [0, 1, 2, 3, 4] and back[1] is key and back[2].tolist() == [1] * 4


def test_a_cupy_program_does_not_get_pytorch(program):
    pytest.importorskip("cupy")
    program("""
        import cupy, sys
        assert isinstance(doorbell.to_device(np.ones(3)), cupy.ndarray)
        assert "torch" not in sys.modules
    """)
