"""The daemon's configuration, from a TOML file and from flags."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from compiler.errors import UserError
from fuzzer.campaign.plan import share_out
from fuzzer.targets.settings import Values, with_tuples
from fuzzer.triage.failure import TargetConfig

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class TargetTable(_Table):
    name: str
    share: Positive = 1
    baseline: str | None = None
    settings: dict[str, Any] = {}


class Config(_Table):
    target: Annotated[list[TargetTable], Field(min_length=1)] = [TargetTable(name="llvm")]
    settings: dict[str, Any] = {}  # for every target that they apply to
    baseline: str | None = None
    corpus: Path | None = None
    db: str | None = None
    jobs: Annotated[int, Field(ge=1, le=1024)] | None = None
    scheduler: str | None = None
    seed: Annotated[int, Field(ge=0)] | None = None
    programs: Annotated[int, Field(ge=0)] | None = None
    watch_seconds: Positive = 300
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
    webhook: Annotated[str, Field(pattern=r"^https?://[!-~]+$")] | None = None

    def configs(self) -> list[tuple[TargetConfig, float]]:
        """Each with its share. Raises UserError for a target that cannot be hunted as asked."""
        found = []
        for target, shared in zip(
            self.target, share_out(self.settings, [t.name for t in self.target]), strict=True
        ):
            pins = with_tuples({**shared, **target.settings})
            found.append(
                (TargetConfig.checked(target.name, pins, target.baseline or self.baseline), target.share)
            )
        return found


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None


def load_config(
    path: Path | None, targets: Sequence[str], shares: Sequence[float], pins: Values, **flags: Any
) -> Config:
    """Flags win over the file, and targets among them replace its targets."""
    given = (_read(path) if path else {}) | {
        name: value for name, value in flags.items() if value is not None
    }
    if shares and len(shares) != len(targets):
        raise UserError("give one --share for each --target, in the same order")
    if targets:
        pairs = zip(targets, shares or [1] * len(targets), strict=True)
        given["target"] = [{"name": name, "share": share} for name, share in pairs]
    try:
        config = Config.model_validate(given)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg'].lower()}" for each in error.errors())
        raise UserError(f"{path or 'the options'}: {'; '.join(problems)}") from None
    overridden = [
        target.model_copy(update={"settings": {k: v for k, v in target.settings.items() if k not in pins}})
        for target in config.target
    ]
    return config.model_copy(update={"settings": {**config.settings, **pins}, "target": overridden})
