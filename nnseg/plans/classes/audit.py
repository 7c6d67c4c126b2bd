"""What looks odd in a data set of classes, though it can be trained on."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Final

from nnseg.imaging.grouping import grouped
from nnseg.plans.audit import Finding
from nnseg.plans.classes.survey import PictureSurvey

_RARE_COUNT: Final = 10
_GIVEAWAY_SHARE: Final = 0.5  # Of the errors that guessing the largest class makes, those that a trait spares.
_LEAST_WITH_A_TRAIT: Final = 5


def audit_classes(surveys: Sequence[PictureSurvey]) -> tuple[Finding, ...]:
    """`surveys` are the training and validation pictures."""
    findings = [*_copies(surveys), *_giveaways(surveys)]
    for name, members in grouped(surveys, lambda survey: survey.case.class_name).items():
        if len(members) < _RARE_COUNT:
            findings.append(
                Finding("Rare class", (), f"'{name}' has {len(members)} picture(s), too few to learn well.")
            )
    if blank := tuple(survey.name for survey in surveys if survey.thumbnail.min() == survey.thumbnail.max()):
        findings.append(Finding("Blank pictures", blank, "They show nothing."))
    noted = grouped(((note, survey.name) for survey in surveys for note in survey.notes), lambda pair: pair[0])
    findings += [Finding("Noted while reading", tuple(name for _, name in same), note) for note, same in noted.items()]
    return tuple(findings)


def _copies(surveys: Sequence[PictureSurvey]) -> Iterator[Finding]:
    for same in grouped(surveys, lambda survey: survey.pixel_hash).values():
        names = tuple(survey.name for survey in same)
        if len({survey.case.class_name for survey in same}) > 1:
            yield Finding("One picture in several classes", names, "At most one of these classes is right.")
        elif len(same) > 1:
            yield Finding("Duplicate pictures", names, "Their pixels are equal.")


def _giveaways(surveys: Sequence[PictureSurvey]) -> Iterator[Finding]:
    """Classes that were gathered from different sources often differ in what has nothing to do with them."""
    traits: dict[str, Callable[[PictureSurvey], Hashable]] = {
        "size": lambda survey: survey.size_px,
        "file format": lambda survey: survey.case.channels[0].path.suffix.lower().replace("jpeg", "jpg"),
        "being grey or in colour": lambda survey: survey.is_colour,
    }
    guessed = _largest_class(surveys)
    for name, trait in traits.items():
        counts = Counter(map(trait, surveys))
        kinds = grouped(surveys, lambda each: trait(each) if counts[trait(each)] >= _LEAST_WITH_A_TRAIT else None)  # noqa: B023
        right = sum(map(_largest_class, kinds.values()))
        if right - guessed > _GIVEAWAY_SHARE * (len(surveys) - guessed):
            detail = (
                f"A picture's {name} tells its class in {right / len(surveys):.0%}. A network may learn its source."
            )
            yield Finding("A giveaway", (), detail)


def _largest_class(surveys: Sequence[PictureSurvey]) -> int:
    return max(Counter(survey.case.class_name for survey in surveys).values())
