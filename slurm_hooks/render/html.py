"""Pages, from the templates in reports/ or a site's own copies of them."""

import jinja2
from markupsafe import Markup

from slurm_hooks import words
from slurm_hooks.errors import GpueffError
from slurm_hooks.ledger.hours import BUCKETS
from slurm_hooks.resources import shipped
from slurm_hooks.views.common import View

_FILTERS = (
    *(words.amount, words.bucket_amount, words.clock, words.counted, words.duration),
    *(words.factor, words.gpu_memory, words.percent, words.phases, words.saves),
)


def page(template: str, view: View, site_templates: str, **more: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([site_templates, shipped("reports")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters.update({function.__name__: function for function in _FILTERS})
    environment.globals.update(buckets=BUCKETS, labels=words.BUCKET_LABELS, units=words.POOL_UNITS)
    try:
        return environment.get_template(template).render(view=view, **more)
    except jinja2.TemplateError as error:
        raise GpueffError(f"cannot render {template}: {error}; check {site_templates}") from error


def _shown(value: object) -> object:
    if value is None:
        return "–"
    return words.plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value
