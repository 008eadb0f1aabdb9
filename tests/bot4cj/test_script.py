from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from actpred.bot4cj import script
from actpred.bot4cj.expression import evaluate
from actpred.data.split import split, trained_on
from actpred.pretrain import load_scripts

WORDS = ["@Action", "@Vars", "@Alias", "@if(x)", "@Struct", "s1.A", "name", "value", "$(", "$(1/0)", *"@;\n#-1)"]
tables = st.lists(st.lists(st.integers(-500, 500), min_size=12, max_size=12), min_size=1, max_size=6)


@given(tables, st.permutations(range(12)), st.sampled_from([" ", "\t", "\n", " # a; @Action\n"]), st.booleans())
def test_columns_go_by_name_whatever_the_layout(rows, order, space, closed):
    lines = [[script.HEADER[i] for i in order]]
    for above, row in zip([[None] * 12, *rows], rows, strict=False):
        lines.append(["-" if row[i] == above[i] else str(row[i]) for i in order])
    text = "@Action\n" + "".join(space.join(line) + ";" for line in lines) + "\n@" * closed
    assert script.parse(text).tolist() == [row + [0] * 6 for row in rows]


expressions = st.recursive(
    st.sampled_from(["1", "2.5", "40", "x"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+-*"), inner).map("".join),
        inner.map("({})".format),
        inner.map("-{}/4".format),
    ),
    max_leaves=8,
)


@given(expressions)
def test_arithmetic_agrees_with_python(text):
    assert evaluate(text, {"x": 3.0}.get) == pytest.approx(eval(text, {"x": 3.0}))


@given(st.lists(st.sampled_from(WORDS)))
def test_any_text_parses_or_names_a_line(words):
    try:
        assert script.parse(" ".join(words)).shape[1] == 18
    except script.ScriptError as error:
        assert str(error).startswith("line ")


def test_aliases_variables_and_several_blocks():
    rows = script.parse("""
        @Alias name alias; hip s3; @
        @Vars name value; base 40; high $(base*2+1); @
        @Action hip.angle spk.frequency; $(high) 440; @
        @if(ready)
          @Action s1.A; 99; @
        @
        @Action s1 delay; $(base%7) 20; @
    """)
    assert rows[:, [0, 2, 10, 11]].tolist() == [[5, 81, 440, 0], [5, 81, 0, 20]]


def test_a_servo_is_not_sent_to_zero_for_want_of_a_command():
    Path("a.mt").write_text("@Action s1 s2 s3 delay; 10 - - -; - 30 - 5; @ @Action s1 s2; - 40; @")
    assert script.read(Path("a.mt"))[:, [0, 1, 2, 8, 11]].tolist() == [
        [10, 30, 45, 90, 0],
        [10, 30, 45, 90, 5],
        [10, 40, 45, 90, 0],
    ]
    assert script.driven(Path("a.mt")) == [True] * 2 + [False] * 8 + [True] * 8


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("@Action\ns1.A s2.A;\n1 2;\n3;", "line 4: the row has 1 cells"),
        ("@Action\ns1.A;\n&(1);", "line 3: '&(1)' is not a number"),
        ("@Action\ns1.A;\n$(y);", "y is not defined"),
        ("@Action\ns1.A;\n$(__import__('os'));", "cannot be evaluated"),
        ("@Action\ns1.A;\n$(2**9);", "unexpected '*'"),
        ("@Action\ns1.A;\n$" + "(" * 99 + "1" + ")" * 99 + ";", "nested more than 32"),
        ("@Action s1.A; $(" + "1+" * 999 + "1);", "longer than 1000"),
        ("@if(a)\n" * 99, "nested more than 32"),
        ("@Action s1 s2; - -;", "not motion"),
        ("@Action\nS3.value;\n1;", "not motion"),
        ("@while(a)\n@Action\ns1.A;\n1;", "conditional"),
    ],
    ids=range(11),
)
def test_refusals_give_the_reason(text, reason):
    with pytest.raises(script.ScriptError) as caught:
        script.parse(text)
    assert reason in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk"])
def test_files_as_editors_save_them(encoding):
    Path("a.mt").write_bytes("@Action # 前进\r\ns1.A;\r\n12; # 左腿\r\n@\r\n".encode(encoding))
    assert script.read(Path("a.mt"))[:, 0].tolist() == [12]


def test_interpolation_moves_servos_linearly():
    steps = script.interpolate(script.parse("@Action s1.A spk.delay; 0 500; 40 40; 20 20;"), 10)
    assert steps[:, 0].tolist() == [0, 10, 20, 30, 40, 30, 20]
    assert set(steps[1:, script.DELAY]) == {10}


def test_copies_stay_on_one_side_and_bad_files_are_named(tmp_path, capsys):
    for n in range(12):
        (tmp_path / f"{n}.mt").write_text(f"# copy {n}\n@Action s1.A; {n % 4}; 5; 6;")
    (tmp_path / "song.mt").write_text("@Action\nspk.F; 440;")
    episodes = load_scripts(tmp_path, 18, None)
    assert "song.mt, line 1: not motion" in capsys.readouterr().err
    for seed in range(5):
        fitted = trained_on(episodes, split(episodes, 0.25, seed, {}), 6)
        assert np.unique([e.actions[0, 0] for e in fitted], return_counts=True)[1].tolist() == [3, 3, 3]
