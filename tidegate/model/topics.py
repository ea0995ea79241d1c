"""Which topics belong to which tenant."""

import re
from functools import lru_cache

TOPIC_NAME = r"[A-Za-z0-9._-]{1,249}"


def check_template(template: str) -> str:
    filled = template.replace("{tenant}", "t", 1).replace("{destination}", "d", 1)
    if "{tenant}" not in template or not re.fullmatch(TOPIC_NAME, filled):
        raise ValueError(
            f"'{template}' is not a topic template. It needs {{tenant}} once, and may have "
            "{destination} once, as in '{tenant}.{destination}'"
        )
    return template


@lru_cache(maxsize=16)
def _template_pattern(template: str) -> re.Pattern[str]:
    """The tenant takes as much as it can, so its name may hold the separator and a destination's may not."""
    pattern = re.escape(template).replace(r"\{tenant\}", "(?P<tenant>.+)")
    return re.compile(pattern.replace(r"\{destination\}", ".+?"))


def tenant_of(topic: str, template: str) -> str | None:
    match = _template_pattern(template).fullmatch(topic)
    return match["tenant"] if match else None
