import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idadv.errors import IdadvError
from idadv.stats import rank_correlation
from idadv.unforeseen.attacks import ATTACKS, CORE
from idadv.unforeseen.compat.flags import read_flags
from idadv.unforeseen.plans import is_rescaled, make_plan
from idadv.unforeseen.published import published_accuracy

CONF = """[wood]
wood_random_init = False
wood_num_rings = 6
distance_metric = linf
[whirlpool]
num_whirlpools = 3
epsilon = 4/255
"""
EXPECTED = {
    "default": {},
    "wood": {"wood_random_init": False, "wood_num_rings": 6, "distance_metric": "linf"},
    "whirlpool": {"num_whirlpools": 3, "epsilon": 4 / 255},
}


def plan(name, side, **flags):
    return make_plan(name, ATTACKS[name], (side, side), flags)


@pytest.mark.parametrize(
    ("name", "side", "level", "expected"),
    [
        ("jpeg", 224, "medium", (3 / 255, 0.0024, 80, "linf")),
        ("snow", 224, "high", (25, 0.1, 100, "l2")),
        ("snow", 32, "low", (3, 0.2, 20, "l2")),
        ("gabor", 32, "medium", (0.03, 0.0025, 80, "linf")),
        ("fgsm", 224, "high", (8 / 255, 8 / 255, 1, "linf")),
        ("mix", 448, "medium", (20, 2, 70, "l2")),
    ],
)
def test_a_level_has_its_published_settings(name, side, level, expected):
    found = plan(name, side, epsilon=level)
    assert (found.epsilon, found.step_size, found.num_steps, found.distance_metric) == expected
    assert found.changed == ()


@pytest.mark.parametrize("level", ["low", "medium", "high"])
def test_the_published_ua2_is_the_mean_of_the_published_core(level):
    mean = np.mean([published_accuracy("imagenet", level, name) for name in CORE])
    assert published_accuracy("imagenet", level, "ua2") == pytest.approx(mean, abs=0.00051)


def test_lengths_follow_the_size_and_flags_are_taken_as_they_are():
    assert [plan("pixel", side).parameters["size"] for side in (32, 64, 112, 224, 448)] == [4, 8, 8, 16, 32]
    assert [is_rescaled(size) for size in ((224, 224), (32, 32), (64, 64), (112, 448))] == [False, False, True, True]
    found = plan("pixel", 64, pixel_size=3)
    assert (found.parameters["size"], found.changed) == (3, ("pixel_size",))


@settings(max_examples=10)
@given(st.integers(16, 2048), st.integers(16, 2048))
def test_every_attack_has_valid_settings_at_any_size(height, width):
    assert not any(make_plan(name, attack, (height, width), {}).changed for name, attack in ATTACKS.items())


def test_the_published_step_grows_only_where_it_could_not_reach_the_radius():
    assert [plan("wood", 224, num_steps=steps).step_size for steps in (160, 80, 20, 4)] == [0.005] * 3 + [0.05 / 4]
    assert plan("wood", 224, num_steps=20, step_size=0.1).changed == ("step_size", "num_steps")
    assert plan("snow", 224, num_steps=20).step_size == 0.1


@pytest.mark.parametrize(
    ("encoding", "newline", "change"),
    [
        ("utf-8", "\n", str),
        ("utf-8-sig", "\r\n", lambda text: "\n" + text.replace("\n", "  \n\n")),
        ("utf-16", "\r\n", lambda text: text.replace("\n", "\n \t").replace("[", "[ ").replace(" = ", "=")),
        ("utf-8", "\r\n", lambda text: "; café\n" + text.replace("= 6", '= "6"  # rings').replace("wood]", "Wood] ")),
    ],
)
def test_a_conf_file_as_people_save_it_is_the_same(tmp_path, encoding, newline, change):
    (tmp_path / "a.conf").write_text(change(CONF), encoding=encoding, newline=newline)
    assert read_flags({}, tmp_path / "a.conf").conf == EXPECTED


def test_a_flag_wins_over_the_conf_with_a_warning(tmp_path):
    (tmp_path / "a.conf").write_text(CONF)
    flags = read_flags({"--wood-num-rings": "2", "distance_metric": "linf", "step_size": "None"}, tmp_path / "a.conf")
    assert flags.of("wood") == EXPECTED["wood"] | {"wood_num_rings": 2}
    (remark,) = flags.remarks("wood")
    assert "wood_num_rings = 6" in remark and "no section [fog]" in next(flags.remarks("fog"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("wood_num_rings = 4", "no section headers"),
        ("[wood]\nwood_num_rings = 4\nwood_num_rings = 5", "line 3"),
        ("[wood]\n[Wood]", "twice"),
        ("[wood]\nwood_num_ring = 4", "nearest is wood_num_rings"),
        ("[wood]\nwood_num_rings = 4,5", "cannot be '4,5'"),
        ("[wood]\nstep_size = nan", "finite"),
    ],
)
def test_a_mistake_in_a_conf_is_named(tmp_path, text, expected):
    (tmp_path / "a.conf").write_text(text)
    with pytest.raises(IdadvError, match=expected):
        flags = read_flags({}, tmp_path / "a.conf")
        flags.check_names(["wood"], with_plug_ins=False)
        plan("wood", 32, **flags.of("wood"))


def test_rank_correlation_is_exact_for_a_few_models():
    assert rank_correlation([1, 2, 3, 4, 50], [9, 7, 5, 3, 2]) == pytest.approx((-1, 2 / 120))
    assert rank_correlation([1, 2], [1, 2]) is rank_correlation([1, 2, 3], [0, 0, 0]) is None
