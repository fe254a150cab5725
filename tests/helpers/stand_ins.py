"""DLPack producers that no installed framework provides."""


class OldProducer:
    """Knows only DLPack 0.8."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Accelerator:
    """Like a CUDA tensor, it gives up its data only when asked for a copy on the host."""

    def __init__(self, array, copies=None):
        self.array, self.shape = array, array.shape
        self.copies = [] if copies is None else copies  # their sizes, with those of its slices

    def __getitem__(self, index):
        return Accelerator(self.array[index], self.copies)

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, *, max_version=None, dl_device=None):
        assert dl_device == (1, 0)
        self.copies.append(self.array.size)
        return self.array.copy().__dlpack__(max_version=max_version)
