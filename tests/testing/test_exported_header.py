"""The header that `export` writes, as test suites in C and in C++ use it."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import tensorstats as ts
from tensorstats import testing
from tensorstats.testing.__main__ import main
from tensorstats.testing._bounds.verdict import judge
from tensorstats.testing._problems.composite import SIGNATURES

LANGUAGES = {"c": "c99", "c++": "c++11"}
EXPORTS = {
    "sum_cases.h": r"sum --only=n(3|33)\b|signed|empty|infin|(reversed|padded|broadcast)-axis",
    "argmax.h": r"argmax ties=any --only=(ties|probes)-n33\b",
    "matmul.h": "matmul dtypes=bfloat16 shapes=3x33-33x5,2x257-257x2",
    "range.h": "arange dtypes=int64 --only=limits|steps|empty",
}


def export(path, arguments):
    op, *others = arguments.split()
    assert main(["export", op, str(path), *others]) == 0


def output_of(source, folder, language, *flags):
    strict = [f"-std={LANGUAGES[language]}", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    program = folder / "program"
    command = ["cc", *strict, *flags, "-I", folder, "-x", language, source, "-o", program]
    subprocess.run(command, check=True)
    return subprocess.check_output([program], text=True)


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("headers")
    for name, arguments in EXPORTS.items():
        export(folder / name, arguments)
    return folder


@pytest.mark.parametrize("is_broken", [False, True])
@pytest.mark.parametrize("language", LANGUAGES)
def test_sound_kernels_pass_and_broken_ones_fail(headers, language, is_broken):
    source = Path(__file__).with_name("header_user.c.in")
    lines = output_of(source, headers, language, f"-DLOST={is_broken:d}").splitlines()
    failing = {line.partition("-")[0] for line in lines if not line.endswith(" -1")}
    assert len(lines) > 60
    assert failing == ({"sum", "argmax", "matmul", "arange"} if is_broken else set())


def test_it_judges_every_type_as_the_library_does(tmp_path):
    """On the exact results, and on those with some low bits or the sign changed."""
    dtypes = "bool,int8,uint8,int32,uint64,float8_e4m3fn,float8_e5m2,float16,bfloat16,float64"
    only, lines, expected = "normal.*rows|(greatest|least|nans-turn0|positive).*rows", [], []
    for op in ("minmax", "mean"):
        export(tmp_path / f"{op}.h", f"{op} dtypes={dtypes} shapes=2x9 --only={only}")
        for i, case in enumerate(testing.cases(op, dtypes.split(","), shapes=[(2, 9)], only=only)):
            exact = np.array(getattr(ts, op)(case.x, 1))
            for flipped in (0, 1, 8, 64, 1 << 8 * exact.itemsize - 1)[
                : 5 - 3 * (exact.dtype == bool)
            ]:
                bits = exact.view(f"u{exact.itemsize}") ^ flipped
                data = "".join(f"\\{byte:o}" for byte in bits.tobytes())
                lines.append(
                    f'putchar(48 + (oracle_first_failure({op}_cases + {i}, "{data}") >= 0));'
                )
                expected.append(int(judge(case._problem, bits.view(exact.dtype)).failed.any()))
    source = tmp_path / "types.c"
    includes = '#include <stdio.h>\n#include "minmax.h"\n#include "mean.h"\n'
    source.write_text(f"{includes}int main(void) {{ {' '.join(lines)} }}\n")
    assert list(map(int, output_of(source, tmp_path, "c++"))) == expected
    assert 0 < sum(expected) < len(expected)


def test_every_other_operation_has_a_header_that_its_own_intervals_pass(tmp_path):
    shapes = dict.fromkeys(SIGNATURES, "2x5") | {"matmul": "2x5-5x3", "vecdot": "2x5-2x5"}
    shapes |= {"rms_norm": "2x5-5", "layer_norm": "2x5-5-5", "cross_entropy": "2x5-2"}
    shapes["attention"] = "2x4-3x4-3x4"
    includes, checks = "#include <stdio.h>\n", ""
    for op, shape in shapes.items():
        export(tmp_path / f"{op}.h", f"{op} shapes={shape} --only=random")
        includes += f'#include "{op}.h"\n'
        for result in (f"{op}_cases->hi.data", "zeros"):
            checks += f"putchar(48 + (oracle_first_failure({op}_cases, {result}) >= 0));\n"
    source = tmp_path / "operations.c"
    source.write_text(f"{includes}static float zeros[10];\nint main(void) {{ {checks} }}\n")
    assert output_of(source, tmp_path, "c") == "01" * len(SIGNATURES)


def test_overflow_on_the_way_excuses_only_what_it_gives(tmp_path):
    export(tmp_path / "far.h", "softmax shapes=4x100 --only=offsets-far")
    (source := tmp_path / "far.c").write_text("""#include <stdio.h>
        #include "far.h"
        int main(void) {
            float y[400], values[] = {-7, 0.9f, 0, NAN, INFINITY};
            for (int j = 0; j < 5; j++) {
                for (int i = 0; i < 400; i++) y[i] = values[j];
                putchar(48 + (oracle_first_failure(far_cases, y) >= 0));
            }
        }
    """)
    assert output_of(source, tmp_path, "c") == "11000"


def test_cases_that_cannot_fail_are_left_out(tmp_path, capfd):
    export(path := tmp_path / "cut.h", "attention shapes=2x8-9x8-9x8 rounding=truncate")
    named = capfd.readouterr().err.partition("such as ")[2].partition(",")[0]
    assert named.startswith("attention-float32-offsets-far")
    assert f'"{named}"' not in path.read_text()


def test_it_says_what_it_left_out_and_overwrites_nothing(tmp_path, capfd):
    export(path := tmp_path / "new" / "2 ranges.H", "arange dtypes=int8")
    assert "OracleCase _2_ranges_cases[]" in path.read_text()
    with pytest.raises(SystemExit, match="2"):
        export(path, "arange dtypes=uint8")
    assert "exists" in capfd.readouterr().err
    assert '"int8"' in path.read_text()
    export(tmp_path / "max.h", "max dtypes=bool")
    assert "--only . writes them too" in capfd.readouterr().out
