"""`compare_models(isolate=True)` names the module with a planted bug, and none without."""

import copy
import pickle
from collections import OrderedDict
from types import SimpleNamespace

import pytest
import torch
from models import Apply, Wired, hook_count, mlp, randn
from torch import nn

import tensorstats as ts

WIDTH, HEADS, LENGTH = 64, 4, 24
IDS = torch.randint(100, (2, LENGTH), generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def same_weights():
    torch.manual_seed(0)


class Rotary(nn.Module):
    base, first = 10_000, 0

    def forward(self, x, positions):
        steps = torch.arange(0, 1, 2 * HEADS / WIDTH)
        angles = (positions[:, None] * self.base**-steps).repeat(1, 2)
        return angles.cos().to(x.dtype), angles.sin().to(x.dtype)


class Attention(nn.Module):
    scale, turn = 1 / 4, 1

    def __init__(self):
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x, table, mask):
        q, k, v = (
            f(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        cos, sin = table[0], table[1] * self.turn
        q, k = (t * cos + torch.cat([-t[..., 8:], t[..., :8]], -1) * sin for t in (q, k))
        weights = (q @ k.mT * self.scale + mask).softmax(-1)
        return self.out((weights @ v).transpose(1, 2).flatten(2))


class Block(nn.Module):
    branch = 1

    def __init__(self):
        super().__init__()
        self.norm1, self.attn, self.norm2 = (
            nn.RMSNorm(WIDTH, 1e-6),
            Attention(),
            nn.LayerNorm(WIDTH),
        )
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 512), nn.GELU(), nn.Linear(512, WIDTH))

    def forward(self, x, **context):
        x = x + self.attn(self.norm1(x), **context)
        return x + self.mlp(self.norm2(x)) * self.branch


class Decoder(nn.Module):
    """Its scores are sharp, so that rounding builds up over depth, as in a trained model."""

    first_position, lookahead = 0, 0

    def __init__(self):
        torch.manual_seed(0)
        super().__init__()
        self.embed, self.rotary = nn.Embedding(100, WIDTH), Rotary()
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.requires_grad_(False).embed.weight.mul_(0.02)
        for block in self.blocks:
            block.attn.q.weight.mul_(8)

    def forward(self, ids):
        x = self.embed(ids)
        table = self.rotary(x, torch.arange(LENGTH) + self.first_position)
        mask = x.new_full((LENGTH, LENGTH), torch.finfo(x.dtype).min).triu(1 + self.lookahead)
        for block in self.blocks:
            x = block(x, table=table, mask=mask)
        return x


def set_to(**values):
    return lambda module: vars(module).update(values)


def add_in_the_narrow_type(layer):
    def forward(x):
        total = layer.bias
        for start in range(0, x.shape[-1], 2):
            total = total + x[..., start : start + 2] @ layer.weight.T[start : start + 2]
        return total

    layer.forward = forward


BUGS = {
    "an epsilon of 1e-5": ("blocks.0.norm1", set_to(eps=1e-5)),
    "an epsilon of 1e-2": ("blocks.2.norm2", set_to(eps=1e-2)),
    "ReLU for GELU": ("blocks.0.mlp.1", set_to(forward=torch.relu)),
    "SiLU for GELU": ("blocks.2.mlp.1", set_to(forward=nn.functional.silu)),
    "a quick GELU": ("blocks.1.mlp.1", set_to(forward=lambda x: x * (1.702 * x).sigmoid())),
    "an attention scale 3% off": ("blocks.2.attn", set_to(scale=0.2575)),
    "no attention scale": ("blocks.1.attn", set_to(scale=1)),
    "a rotary base": ("rotary[0]", set_to(base=12_000)),
    "a rotation backwards": ("blocks.2.attn", set_to(turn=-1)),
    "a transposed weight": ("blocks.2.attn.out", lambda m: m.weight.copy_(m.weight.T.clone())),
    "a lost bias": ("blocks.2.attn.q", set_to(bias=None)),
    "a narrow accumulator": ("blocks.2.mlp.2", add_in_the_narrow_type),
    "a norm's weight 1% off": ("blocks.2.norm1", lambda m: m.weight.mul_(1.01)),
    "a scaled branch": ("blocks.2", set_to(branch=1.03)),
    "a forgotten activation": (
        "blocks.1.mlp",
        lambda m: set_to(forward=lambda x: m[2](m[0](x)))(m),
    ),
    "positions from 1": ("", set_to(first_position=1)),
    "a mask one too wide": ("", set_to(lookahead=1)),
}


def isolated(actual, reference, *args, **options):
    return ts.compare_models(actual, reference, args, isolate=True, **options)


@pytest.mark.parametrize(
    ("bug", "dtype"),
    [
        pytest.param(
            bug, dtype, marks=[pytest.mark.full_only] * (dtype == torch.float16 and i % 4 > 0)
        )
        for i, bug in enumerate(BUGS)
        for dtype in (torch.bfloat16, torch.float16)
    ],
    ids=str,
)
def test_a_planted_bug_is_named_and_nothing_else(bug, dtype):
    (name, plant), actual = BUGS[bug], Decoder().to(dtype)
    plant(actual.get_submodule(name.partition("[")[0]))
    comparison = isolated(actual, Decoder(), IDS)
    assert comparison.first_jump == name
    assert ("also stands out" in repr(comparison)) == (bug == "a rotary base")  # in its sines


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_a_healthy_port_has_no_jump_whichever_side_it_is_on(dtype):
    port, reference = Decoder().to(dtype), Decoder()
    for pair in ((port, reference), (reference, port)):
        comparison = isolated(*pair, IDS)
        assert (comparison.first_jump, comparison.notes) == (None, [])
    assert list(comparison) == list(ts.compare_models(port, reference, IDS))
    assert torch.equal(reference(IDS), Decoder()(IDS))
    assert hook_count(port) == hook_count(reference) == 0


def with_fused_attention(model):
    def forward(m, x, table, mask):
        q, k, v = (f(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for f in (m.q, m.k, m.v))
        turned = (torch.cat([-t[..., 8:], t[..., :8]], -1) * table[1] for t in (q, k))
        q, k = (rest.addcmul(t, table[0]) for t, rest in zip((q, k), turned, strict=True))
        y = nn.functional.scaled_dot_product_attention(q, k, v, mask)
        return m.out(y.transpose(1, 2).flatten(2))

    for block in model.blocks:
        block.attn = Wired(forward, **dict(block.attn.named_children()))
    return model


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, pytest.param(torch.float16, marks=pytest.mark.full_only)]
)
def test_another_kernel_is_no_bug(dtype):
    fused, plain = with_fused_attention(Decoder()), Decoder()
    for actual, reference in ((fused, plain), (plain, fused)):
        narrow = copy.deepcopy(actual).to(dtype)
        assert isolated(narrow, reference, IDS).first_jump is None
        assert isolated(narrow, copy.deepcopy(reference).to(dtype), IDS).first_jump is None


def test_the_error_is_that_of_the_module_on_the_references_input():
    reference, x = mlp().requires_grad_(False), randn(50, 8)
    actual = copy.deepcopy(reference).bfloat16()
    actual[0].bias += 1
    comparison, hidden = isolated(actual, reference, x), reference[:2](x)
    assert comparison["2"].rel_l2 == ts.compare(actual[2](hidden.bfloat16()), reference(x)).rel_l2
    assert comparison.first_jump == "0"


def test_the_words_and_the_plot_name_each_bug():
    actual = Decoder().bfloat16()
    actual.blocks[0].attn.scale, actual.blocks[2].norm2.eps = 1, 1
    comparison = pickle.loads(pickle.dumps(isolated(actual, Decoder(), IDS)))
    jump, also = repr(comparison).splitlines()[1:3]
    assert "at blocks.0.attn: in what it passes to blocks.0.attn.out, its relative error" in jump
    assert also == "The error also stands out in blocks.2.norm2."
    lines = {line.get_label(): line.get_ydata() for line in comparison.plot().axes[0].lines}
    below = zip(comparison, lines["whole tensor"] < lines["twice the rounding"], strict=True)
    assert [name for name, is_below in below if is_below] == ["blocks.0.attn", "blocks.2.norm2"]


def test_code_that_the_type_ruins_is_named_though_the_reference_shares_it():
    norm = Apply(lambda x: x * x.square().mean(-1, keepdim=True).rsqrt())
    reference = nn.Sequential(nn.Linear(8, 8), norm)
    actual = copy.deepcopy(reference).half()
    assert isolated(actual, reference, randn(9, 8)).first_jump is None
    comparison = isolated(actual, reference, randn(9, 8) * 1000)
    assert comparison.first_jump == "1"
    assert 'too loses much to rounding, which may hide a fault, in "1".' in comparison.notes[0]


def test_an_overflow_between_modules_is_the_callers():
    reference = Wired(lambda m, x: m.squash(m.layer(x) * 1e6), layer=mlp(), squash=nn.Tanh())
    comparison = isolated(copy.deepcopy(reference).half(), reference, randn(9, 8))
    assert "at (model): in what it passes to squash, the models differ in" in repr(comparison)


def test_a_choice_that_rounding_changes_is_no_bug():
    def choose(m, x):
        return m.experts(m.router(x)[1])

    router = Apply(lambda x: (x + 100).topk(1))
    reference = Wired(choose, router=router, experts=nn.Embedding(8, 4))
    comparison = isolated(copy.deepcopy(reference).bfloat16(), reference, randn(50, 8))
    assert comparison["router[1]"].max_abs > 0
    assert comparison.first_jump is None


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_module_that_works_in_place_still_changes_its_callers_tensor(mode):
    def forward(m, x):
        m.relu(hidden := m.layer(x) * 1.1)
        return hidden

    reference = Wired(forward, layer=nn.Linear(8, 8), relu=nn.ReLU(inplace=True))
    with mode():
        assert isolated(copy.deepcopy(reference).half(), reference, randn(9, 8)).first_jump is None


@pytest.mark.slow
def test_a_layer_that_pytorch_would_fuse_and_one_that_is_compiled():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    reference, x = nn.TransformerEncoder(layer, 2).eval().requires_grad_(False), randn(2, 5, 8)
    actual, padding = copy.deepcopy(reference).half(), torch.arange(5) > torch.tensor([[2], [4]])
    actual.layers[1].linear1.bias.zero_()
    actual.layers[1].compile(backend="eager")
    comparison = isolated(actual, reference, x, None, padding)
    assert comparison.first_jump == "layers.1.linear1"
    assert "also stands out" not in repr(comparison)
    assert comparison.notes[-1].endswith("without torch.compile, which is on for layers.1.")
    assert torch.backends.mha.get_fastpath_enabled()


def test_padding_is_left_out():
    mask, x = torch.tensor([[1, 1, 0]] * 2), randn(2, 3, 8)
    actual = Apply(lambda x: x * mask[..., None])
    assert isolated(actual, nn.Identity(), x).first_jump == ""
    assert isolated(actual, nn.Identity(), x, mask=mask).first_jump is None


def test_what_could_not_be_fed_or_measured_is_noted():
    reference = Wired(lambda m, x: m.layer(x.float()), layer=nn.Linear(8, 8))
    actual = Wired(lambda m, x: m.layer(x[None])[0], layer=copy.deepcopy(reference.layer).half())
    notes = " ".join(isolated(actual, reference, randn(3, 8)).notes)
    assert "no like tensor to put in place of an input of layer." in notes
    assert "The rounding is a guess, as no copy of the reference ran in float16" in notes


def port_of(reference):
    """With other names, another parameter's name, and one more level."""
    up, _, down = copy.deepcopy(reference).half()
    act = Wired(lambda m, hidden: hidden.relu())
    body = Wired(lambda m, x: m.act(hidden=m.up(x)), up=up, act=act)
    return nn.Sequential(OrderedDict(body=body, down=down)).requires_grad_(False)


NAMES = {"body.up": "0", "body.act": "1", "down": "2"}


@pytest.mark.parametrize("rename", [NAMES, lambda name: NAMES.get(name, name)])
@pytest.mark.parametrize("isolate", [False, True])
def test_modules_are_paired_by_their_new_names(rename, isolate):
    actual, options = port_of(mlp()), {"rename": rename, "isolate": isolate}
    actual.down.bias += 1
    x = randn(9, 8).half().float()
    comparison = ts.compare_models(actual, mlp(), x, **options)
    assert (list(comparison), comparison.first_jump) == ([*NAMES, ""], "down")
    assert comparison.notes == ["Only the actual model has body."]
    for include in ("down", "2"):
        assert list(ts.compare_models(actual, mlp(), x, include=include, **options)) == ["down"]


def test_a_new_name_holds_for_the_modules_within():
    actual, reference = Wired(lambda m, x: m.net(x), net=mlp()), nn.Sequential(mlp())
    comparison = ts.compare_models(actual, reference, randn(3, 8), rename={"net": "0"})
    assert (list(comparison), comparison.notes) == (["net.0", "net.1", "net.2", "net", ""], [])


@pytest.mark.parametrize("rename", ["0", {"0": 1}, {}.get])
def test_rename_must_give_names(rename):
    with pytest.raises(TypeError, match="rename must"):
        ts.compare_models(mlp(), mlp(), randn(3, 8), rename=rename)


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda x: [x], lambda box: box[0]),
        (lambda x: {"all": ([x],)}, lambda box: box["all"][0][0]),
        (lambda x: SimpleNamespace(x=x), lambda box: box.x),
    ],
    ids=["list", "nested", "attributes"],
)
def test_a_tensor_in_a_container_does_not_pass_its_error_on(pack, unpack):
    def model(factor):
        def make(x):
            boxes.append(pack(factor * x))
            return boxes[-1]

        return nn.Sequential(Apply(make), Apply(lambda box: unpack(box).tanh()))

    boxes, x = [], randn(9, 8)
    comparison = ts.compare_models(model(2), model(1), x, isolate=True)
    assert comparison.first_jump.startswith("0")
    assert comparison["1"].max_abs == 0
    assert unpack(boxes[-1]).equal(2 * x)
