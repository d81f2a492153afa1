"""Self-contained HTML pages from the templates."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rfseg import __version__

_TEMPLATES = Environment(
    loader=PackageLoader("rfseg.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(version=__version__, **values)


def embedded(content: bytes, file_format: str = "png") -> str:
    """An image's bytes as the source of an `img` element."""
    kind = "svg+xml" if file_format == "svg" else file_format
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
