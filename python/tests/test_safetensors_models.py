"""doorbell.safetensors with PyTorch: on the host wherever that is installed, and on a real GPU."""

import copy

import numpy as np
import pytest

import doorbell
from doorbell.safetensors import load_file, load_model, save_file, save_model
from standins import ON_REAL_GPU

torch, theirs = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
nn = torch.nn
needs_gpu = pytest.mark.skipif(not ON_REAL_GPU, reason="needs a GPU")


@pytest.fixture(params=["cpu", *["cuda"] * ON_REAL_GPU])
def device(request):
    return request.param


@pytest.fixture
def file(tmp_path):
    return str(tmp_path / "model.safetensors")


def network(device):
    model = nn.Sequential(
        nn.Embedding(9, 4), nn.BatchNorm1d(4), nn.Conv2d(4, 4, 3), nn.Linear(4, 9)
    )
    model[3].weight = model[0].weight
    model[1](torch.randn(5, 4))
    return model.to(device)


def assert_same(ours, others):
    torch.testing.assert_close(ours.state_dict(), others.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "name",
    [
        *[f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)],
        *[f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")],
        *["bool", "float16", "bfloat16", "float32", "float64", "complex64", "float4_e2m1fn_x2"],
    ],
)
def test_every_type_goes_both_ways(file, device, name):
    data = torch.randint(2 if name == "bool" else 256, (3, 16), dtype=torch.uint8, device=device)
    tensor = data.view(getattr(torch, name))
    for save, load in (theirs.save_file, load_file), (save_file, theirs.load_file):
        save({"x": tensor}, file)
        found = load(file, device=device)["x"]
        assert found.dtype == tensor.dtype and found.view(torch.uint8).equal(data)


def test_tensors_of_every_form_are_saved_by_value(file, device):
    waves = torch.randn(3, 4, dtype=torch.complex64, device=device)
    tensors = {"t": waves.T, "conj": waves.conj(), "neg": waves.conj().imag}
    tensors |= {"parameter": nn.Parameter(waves), "result": nn.Parameter(waves) * 2}
    save_file(tensors, file)
    torch.testing.assert_close(theirs.load_file(file, device=device), tensors)
    for tensor in waves.to_sparse(), waves.to("meta"):
        with pytest.raises(TypeError, match="'x' is a Tensor"):
            save_file({"x": tensor}, file)


@pytest.mark.parametrize("save", [save_model, theirs.save_model])
@pytest.mark.parametrize("load", [load_model, theirs.load_model])
def test_a_model_with_tied_weights_loads_in_place(file, device, save, load):
    saved, model = network(device), network(device)
    addresses = [tensor.data_ptr() for tensor in model.state_dict().values()]
    save(saved, file)
    assert not any(load(model, file)) and len(load_file(file)) == len(addresses) - 1
    assert_same(model, saved)
    assert [tensor.data_ptr() for tensor in model.state_dict().values()] == addresses


def test_types_and_layouts_are_converted_as_by_load_state_dict(file, device):
    save_file(network("cpu").state_dict(), file)
    for change in {"dtype": torch.bfloat16}, {"memory_format": torch.channels_last}:
        model = network(device).to(**change)
        twin = copy.deepcopy(model)
        load_model(model, file)
        twin.load_state_dict(theirs.load_file(file))
        assert_same(model, twin)


def test_a_checkpoint_that_does_not_fit_changes_nothing(file, device):
    model, state = network(device), network(device).state_dict()
    before, bias = copy.deepcopy(model), state.pop("3.bias")
    for tensors, words in [
        (state, r"Missing.*'3\.bias'"),
        (state | {"3.bias": bias, "extra": bias}, "Unexpected.*'extra'"),
        (state | {"3.bias": bias[1:]}, r"size mismatch for 3\.bias"),
    ]:
        save_file(tensors, file)
        with pytest.raises(RuntimeError, match=words):
            load_model(model, file)
        assert_same(model, before)
    save_file(state | {"extra": bias}, file)
    assert load_model(model, file, strict=False) == (["3.bias"], ["extra"])
    assert model[2].bias.equal(state["2.bias"]) and model[3].bias.equal(before[3].bias)
    with pytest.raises(RuntimeError, match="meta device"):
        load_model(model.to("meta"), file)


def test_a_modules_own_way_of_loading_is_followed(file, device):
    def rename(state, prefix, *_):
        state[prefix + "weight"] = state.pop(prefix + "old") * 2

    model, seen = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)).to(device), []
    model[1]._register_load_state_dict_pre_hook(rename)
    model.register_load_state_dict_post_hook(lambda *_: seen.append(model[0].weight.sum().item()))
    ones = torch.ones(2, 2)
    save_file({"0.weight": ones, "0.bias": ones[0], "1.old": ones, "1.bias": ones[0]}, file)
    assert load_model(model, file) == ([], []) and seen == [4] and (model[1].weight == 2).all()


def test_a_hook_may_forgive_missing_names(file):
    model = nn.Linear(2, 2)
    model.register_load_state_dict_post_hook(lambda _, names: names.missing_keys.clear())
    save_file({"bias": torch.ones(2)}, file)
    assert load_model(model, file) == ([], []) and (model.bias == 1).all()


def test_autograd_sees_a_load(file, device):
    model = nn.Linear(2, 2).to(device)
    save_model(model, file)
    loss = model.weight.square().sum()
    load_model(model, file)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@needs_gpu
def test_each_tensor_is_freed_by_itself(file):
    save_file({name: np.ones(1 << 20, "u1") for name in "abc"}, file)
    tensors = load_file(file, "cuda:0")
    before = torch.cuda.memory_allocated()
    del tensors["b"]
    assert before - torch.cuda.memory_allocated() == 1 << 20


@needs_gpu
def test_jax_gets_the_types_that_it_would_convert_to(file):
    pytest.importorskip("jax")
    save_file({"wide": np.arange(3), "narrow": torch.ones(2).bfloat16()}, file)
    found = load_file(file, 0, framework="jax")
    assert [(str(x.dtype), x.tolist()) for x in found.values()] == [
        ("int32", [0, 1, 2]),
        ("bfloat16", [1, 1]),
    ]


def test_a_transformer_that_is_loaded_moved_saved_and_loaded_gives_the_same_logits(
    tmp_path, device
):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 3}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(vocab_size=9000, tie_word_embeddings=True, **sizes, **heads)
    Model, tokens = transformers.AutoModelForCausalLM, torch.randint(9000, (2, 16), device=device)
    original, first, second = (Model.from_config(config, dtype="bfloat16").eval() for _ in range(3))
    original.save_pretrained(tmp_path / "theirs", max_shard_size="2MB")
    load_model(first, tmp_path / "theirs")
    if device == "cuda":
        doorbell.to_device([first, second])
    config.save_pretrained(tmp_path / "ours")
    save_model(first, tmp_path / "ours/model.safetensors.index.json", max_shard_size="2MB")
    load_model(second, tmp_path / "ours")
    expected = original.to(device)(tokens).logits
    for model in (
        first,
        second,
        Model.from_pretrained(tmp_path / "ours", dtype="bfloat16").to(device),
    ):
        assert model(tokens).logits.equal(expected)
