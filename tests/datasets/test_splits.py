import hashlib
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfseg.data.cases import Case
from rfseg.data.decoded import DecodedCase
from rfseg.data.scan import Geometry
from rfseg.data.splits import split_cases
from rfseg.errors import RfsegError


def case(name, patient=None, split=None, pixels=None, constant=False):
    listed = Case(name, (Path(f"{name}.png"),), (Path(f"{name}_mask.png"),), patient or name, split)
    return DecodedCase(listed, Geometry((2, 2)), 1, name, pixels or name, constant, {1: 1})


def people(count, split=None, prefix="p"):
    return [case(f"{prefix}{index}", split=split) for index in range(count)]


def sizes(split):
    counts = Counter(split.values())
    return counts["train"], counts["val"], counts["test"]


@pytest.mark.parametrize(
    ("count", "expected"), [(1000, (700, 150, 150)), (20, (14, 3, 3)), (14, (10, 2, 2)), (3, (1, 1, 1))]
)
def test_sizes(count, expected):
    assert sizes(split_cases(people(count))) == expected


def test_the_split_follows_the_documented_digest():
    order = sorted((f"p{i}" for i in range(20)), key=lambda p: hashlib.sha256(f"5:{p}".encode()).hexdigest())
    split = split_cases(people(20), 5)
    assert [split[name] for name in order] == ["test"] * 3 + ["val"] * 3 + ["train"] * 14
    assert split != split_cases(people(20), 6)


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 200)), max_size=60),
    st.integers(0, 99),
    st.randoms(),
)
def test_no_patient_or_image_is_on_two_sides_in_any_row_order(rows, seed, random):
    cases = people(3) + [case(f"c{i}", f"q{who}", pixels=f"x{what}") for i, (who, what) in enumerate(rows)]
    split = split_cases(cases, seed)
    for trait in (lambda c: c.case.patient, lambda c: c.pixel_hash):
        assert len({(trait(c), split[c.case.name]) for c in cases}) == len(set(map(trait, cases)))
    random.shuffle(cases)
    assert split_cases(cases, seed) == split
    assert min(sizes(split)) > 0


def test_blank_images_join_no_one():
    blank = [case(f"p{i}", pixels="zeros", constant=True) for i in range(20)]
    assert split_cases(blank) == split_cases(people(20))


@given(st.integers(4, 40), st.integers(2, 40), st.integers(0, 9))
def test_folds_test_everyone_once(count, folds, seed):
    folds = min(folds, count)
    splits = [split_cases(people(count), seed, fold, folds) for fold in range(folds)]
    tested = [name for split in splits for name, side in split.items() if side == "test"]
    assert sorted(tested) == sorted(splits[0])
    assert all(min(sizes(split)) > 0 for split in splits)


def test_the_papers_folds():
    assert {sizes(split_cases(people(14), fold=fold)) for fold in range(7)} == {(10, 2, 2)}


def test_a_given_split_is_kept():
    cases = people(2, "train") + people(5, "val", "v") + people(4, "test", "t")
    assert split_cases(cases, 3) == {c.case.name: c.case.split for c in cases}


@pytest.mark.parametrize("train", ["train", None])
def test_a_missing_side_comes_from_train(train):
    split = split_cases(people(16, train) + people(4, "test", "t"))
    assert sizes(split) == (13, 3, 4)
    assert all(split[f"t{i}"] == "test" for i in range(4))


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        ([case("a", "ann", "train"), case("b", "ann", "test"), *people(3, "val")], {}, "leaks.*'ann'"),
        ([case("a", "ann", "train"), case("b", "ANN", "test"), *people(3, "val")], {}, "leaks"),
        (
            [case("a", None, "train", "x"), case("b", None, "val", "x"), *people(3, "test")],
            {},
            "share an image",
        ),
        ([case("a"), *people(5, "train")], {}, "a have none"),
        (people(4, "test"), {}, "0 patients in train"),
        ([case("a", "ann"), case("b", "ann"), case("c")], {}, "2 patients"),
        (people(5), {"fold": 0}, "too few for 7 folds"),
        (people(14), {"fold": 7}, "no fold 7"),
    ],
)
def test_refusals(cases, options, message):
    with pytest.raises(RfsegError, match=message):
        split_cases(cases, **options)
