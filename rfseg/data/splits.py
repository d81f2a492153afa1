"""Splits by patient. They depend on the patients' names and the seed alone, so they are the same anywhere."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rfseg.data.cases import Case, folded
from rfseg.data.problems import Problem, counted, some
from rfseg.errors import RfsegError

if TYPE_CHECKING:
    from rfseg.data.survey import DecodedCase

HELD_OUT_PERCENT = 15


def split_cases(
    cases: "Sequence[DecodedCase]", split_seed: int = 0, fold: int | None = None, folds: int = 7
) -> dict[str, str]:
    """Put each case in `train`, `val` or `test`, with every patient in one of them.

    Args:
        cases: A split that they give is kept; a missing `val` or `test` is taken from its `train`.
            Otherwise 15% of the patients go to each of `val` and `test`.
        split_seed: Chooses which patients go where.
        fold: From 0 to `folds - 1`, for cross-validation in place of any given split. Over all folds,
            everyone is tested once. Each fold validates on 15% of the patients, none of whom it tests.

    Returns:
        Each case's split, by name.
    """
    people = sorted(group_people(cases), key=lambda person: _lot(person, split_seed))
    if len(people) < 3:
        raise RfsegError(
            f"The data holds {counted(len(people), 'patient')} ({some([p[0].patient for p in people])}), too "
            "few for a training, a validation and a test split. Add patients until there are 3 or more, or "
            "correct the 'patient' setting if it groups too much; cases with the same pixels count as one."
        )
    held_out = max(1, (len(people) * HELD_OUT_PERCENT + 50) // 100)
    if fold is None:
        splits = _complete(_given(people), held_out)
    else:
        splits = _cross_validate(len(people), held_out, fold, folds)
    return dict(sorted((case.name, s) for person, s in zip(people, splits, strict=True) for case in person))


def split_notes(cases: "Sequence[DecodedCase]", split: dict[str, str], fold: int | None) -> list[str]:
    """How `split` departs from the one that the data gives, and which labels it leaves untrained."""
    notes = []
    given = {decoded.case.split for decoded in cases} - {None}
    if given and fold is not None:
        notes.append("Cross-validation replaces the split that the data gives.")
    elif given and (missing := [side for side in ("val", "test") if side not in given]):
        notes.append(f"The given split has no {' or '.join(missing)} cases, so these are taken from train.")
    held = {value for decoded in cases for value in decoded.label_counts}
    trained = {value for d in cases if split[d.case.name] == "train" for value in d.label_counts}
    if held - trained:
        notes.append(f"No training case holds label {some(sorted(held - trained))}, so it cannot be learnt.")
    return notes


def same_pixels(cases: "Sequence[DecodedCase]") -> list[list[Case]]:
    """The sets of cases that hold one image under several names. Blank images do not count."""
    copies = defaultdict(list)
    for decoded in cases:
        if not decoded.constant:
            copies[decoded.pixel_hash].append(decoded.case)
    return [group for group in copies.values() if len(group) > 1]


def group_people(cases: "Sequence[DecodedCase]") -> list[list[Case]]:
    """The cases that must stay together: those of one patient, and of patients who share an image."""
    leaders: dict[str, str] = {}

    def leader(case: Case) -> str:
        patient = folded(case.patient)
        while (above := leaders.get(patient, patient)) != patient:
            leaders[patient] = patient = leaders.get(above, above)
        return patient

    for first, *others in same_pixels(cases):
        for other in others:
            leaders[leader(other)] = leader(first)
    people = defaultdict(list)
    for case in sorted((decoded.case for decoded in cases), key=lambda case: case.name):
        people[leader(case)].append(case)
    return list(people.values())


def leaks(people: list[list[Case]]) -> list[Problem]:
    """A problem for each person whom a given split puts on two sides."""
    problems = []
    for person in people:
        sides = {case.split: case for case in person if case.split}
        if len(sides) > 1:
            patients = sorted({case.patient for case in person})
            who = f"patient '{patients[0]}' is" if len(patients) == 1 else f"patients {some(patients)} are"
            why = " (they share an image or a name)" if len(patients) > 1 else ""
            where = " and ".join(f"{split} ({case.name})" for split, case in sides.items())
            cause = f"The given split leaks: {who} in {where}{why}."
            remedy = "Put these cases in one split, or remove the split and let rfseg make one."
            problems.append(Problem(str(person[0].images[0]), cause, remedy))
    return problems


def _lot(person: list[Case], seed: int) -> bytes:
    """A digest stands in for a shuffle, whose order could change with a library's version."""
    patient = min(folded(case.patient) for case in person)
    return hashlib.sha256(f"{seed}:{patient}".encode(errors="surrogateescape")).digest()


def _given(people: list[list[Case]]) -> list[str]:
    if problems := leaks(people):
        raise RfsegError("\n".join(map(str, problems[:20])))
    splits = [next((case.split for case in person if case.split), None) for person in people]
    if "train" in splits and None in splits:
        blank = sorted(person[0].name for person, split in zip(people, splits, strict=True) if not split)
        raise RfsegError(
            f"Some cases have a split, but {some(blank)} have none. Give every case one, or mark only the "
            "val and test cases."
        )
    return [split or "train" for split in splits]


def _complete(splits: list[str], held_out: int) -> list[str]:
    missing = [split for split in ("test", "val") if split not in splits]
    train = [index for index, split in enumerate(splits) if split == "train"]
    if len(train) <= len(missing):
        raise RfsegError(
            f"The given split has {counted(len(train), 'patient')} in train, too few to fill "
            f"{' and '.join([*missing, 'train'])}. Move patients to train, or remove the split."
        )
    for order, split in enumerate(missing):
        count = min(held_out, max(1, len(train) // (len(missing) + 1)))
        for index in train[order * count : (order + 1) * count]:
            splits[index] = split
    return splits


def _cross_validate(count: int, held_out: int, fold: int, folds: int) -> list[str]:
    if folds < 2 or not 0 <= fold < folds:
        raise RfsegError(
            f"There is no fold {fold} among {folds}. Set 'folds' to 2 or more, and count 'fold' from 0."
        )
    if count < max(folds, 4 if folds == 2 else 3):
        raise RfsegError(
            f"{count} patients are too few for {folds} folds. Add patients, or set 'folds' to {count}."
        )
    first, end = fold * count // folds, (fold + 1) * count // folds
    order = ["test"] * (end - first) + ["val"] * held_out
    order += ["train"] * (count - len(order))
    return [order[(index - first) % count] for index in range(count)]
