"""What a check from Python gives."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Result:
    verdict: str  # as `fuzz check` gives it
    summary: str  # one line
    report: str  # Markdown
    backend: str = ""  # the compiler that was tested, with its version
    resolution: float | None = None  # the smallest relative error that would have been seen
    culprit: str = ""  # the pass at fault
    source: tuple[str, ...] = ()  # the lines of the caller's code that meet the bug
    workaround: str = ""
    case: str = ""  # the smallest failing or suspect program, as a file for `fuzz`

    @property
    def agrees(self) -> bool:
        """True of the verdicts for which `fuzz check` exits with 0."""
        return self.verdict in ("agree", "numeric")

    def __bool__(self) -> bool:
        """Or `assert hlofuzz.check(...)` could never fail."""
        return self.agrees

    def __repr__(self) -> str:
        return f"<hlofuzz: {self.summary}>"

    def __str__(self) -> str:
        return self.report

    def _repr_markdown_(self) -> str:
        return self.report
