import pytest

from idadv import IdadvError
from idadv.models.class_map import Outputs
from idadv.models.photo_classes import match_folders

IMAGENET = Outputs(1000, None)


@pytest.mark.parametrize(
    "folders",
    [("n01443537", "n07742313"), ("goldfish", "Granny_Smith"), ("1", "948"), ("n01443537-fish", "n07742313 a")],
)
def test_some_of_imagenets_folders_keep_its_indices_and_all_its_rivals(folders):
    matching = match_folders(folders, IMAGENET, None)
    assert (matching.labels, matching.groups) == ([1, 948], [[index] for index in range(1000)])
    assert (matching.classes[948], len(set(matching.classes))) == ("Granny Smith", 1000)


def test_a_folder_of_several_outputs_joins_only_those(tmp_path):
    (tmp_path / "map.toml").write_text('fish = ["tench", "goldfish"]\napple = "Granny Smith"')
    matching = match_folders(("apple", "fish"), IMAGENET, tmp_path / "map.toml")
    assert [matching.groups[label] for label in matching.labels] == [[948], [0, 1]]
    assert [matching.classes[label] for label in matching.labels] == ["apple", "fish"]
    assert sorted(output for group in matching.groups for output in group) == list(range(1000))


def test_a_broad_class_takes_the_shipped_map():
    matching = match_folders(("car", "goldfish"), IMAGENET, None)
    assert 817 in matching.groups[matching.labels[0]]  # a sports car
    assert matching.groups[matching.labels[1]] == [1]


def test_other_models_are_matched_by_name_or_else_in_order():
    assert match_folders(("cat", "Dog"), Outputs(3, ["dog", "owl", "cat"]), None).labels == [2, 0]
    assert match_folders(("n02", "n07"), Outputs(2, None), None).classes == ("n02", "n07")


@pytest.mark.parametrize(
    ("folders", "outputs", "expected"),
    [
        (("crane", "tench"), IMAGENET, "no single output called 'crane'"),
        (("tench", "n01440764"), IMAGENET, "share the model's output 0"),
        (("a", "b"), Outputs(3, None), "--class-map"),
    ],
)
def test_what_is_ambiguous_is_refused(folders, outputs, expected):
    with pytest.raises(IdadvError, match=expected):
        match_folders(folders, outputs, None)
