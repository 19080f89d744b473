"""`lymphplanner receive`: store received CTs in the inbox and segment them."""

import signal
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from lymphplanner.cli.common import create_typer_app, print_status

if TYPE_CHECKING:
    from lymphplanner.workflows.inbox import InboxItem

app = create_typer_app()


@app.command()
def receive_series(
    only_list: Annotated[bool, typer.Option("--list", help="Only list the inbox.")] = False,
) -> None:
    """Listen on the settings' address, for the settings' senders, until Ctrl+C."""
    from lymphplanner.settings import load_settings
    from lymphplanner.workflows.inbox import get_inbox_directory, list_inbox
    from lymphplanner.workflows.inbox_service import InboxService, segment_item

    settings = load_settings()
    if only_list:
        for item in list_inbox(get_inbox_directory(settings)):
            _print_item(item)
        return
    # The settings are reloaded for each CT, so that `model use` needs no restart.
    service = InboxService(
        settings,
        _print_item,
        create_case=lambda item, _, progress: segment_item(item, load_settings(), progress),
    )
    stop_event = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop_event.set())
    service.start_receiving()
    if receiver := settings.receiver:
        print_status(
            f"Listening as {settings.ae_title} on {receiver.address}, port {receiver.port}."
        )
    with suppress(KeyboardInterrupt):
        while not stop_event.wait(1):  # On Windows, a wait without timeout cannot be interrupted.
            pass
    service.stop_receiving()


def _print_item(item: InboxItem) -> None:
    """Print the state of `item` without patient identifiers, since the output may be logged."""
    line = (
        f"{item.received_at:%Y-%m-%d %H:%M}  {item.slice_count} slices  {item.state.value} "
        f" {item.input_path}"
    )
    print(f"{line}  {item.note}".rstrip(), flush=True)
