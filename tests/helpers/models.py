"""Small PyTorch models, in which tests plant faults."""

import torch
from torch import nn

WIDTH = 64


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


class Wired(nn.Module):
    """Its forward is `function(self, ...)`, over the given children."""

    def __init__(self, function, **children):
        super().__init__()
        self.function = function
        for name, child in children.items():
            self.add_module(name, child)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.softmax = nn.Linear(WIDTH, 3 * WIDTH), nn.Softmax(-1)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x, hidden):
        q, k, v = self.qkv(self.norm1(x)).chunk(3, -1)
        x = x + self.softmax((q @ k.mT / 8).masked_fill(hidden, -torch.inf)) @ v
        return x + self.down(self.relu(self.up(self.norm2(x))))


class Transformer(nn.Module):
    """Token 0 is padding."""

    def __init__(self):
        torch.manual_seed(0)
        super().__init__()
        self.embed = nn.Embedding(500, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.requires_grad_(False)

    def forward(self, ids):
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x, (ids == 0)[:, None])
        return x


def padded_ids(lengths=(32, 14, 9, 5, 20, 32, 3, 11)):
    ids = torch.randint(1, 500, (len(lengths), 32), generator=torch.Generator().manual_seed(1))
    return ids * (torch.arange(32) < torch.tensor(lengths)[:, None])


def mlp(inplace=False):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(inplace), nn.Linear(16, 4))


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def hook_count(model):
    return sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules())
