"""The module in which Solara's server looks for a page. `serve` fills in what it shows."""

from collections.abc import Callable

import solara

from abm.live import page
from abm.live.session import Session

open_session: Callable[[], Session] | None = None


@solara.component
def Page() -> None:
    solara.Title("strategic-abm")
    assert open_session
    page.Page(open_session)
