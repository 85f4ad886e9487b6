"""The function that does the chores in the chores queue."""

from dataclasses import replace

import msgspec

from payonce.chores.reconcile import reconcile
from payonce.handlers.entry import Event, Message, each_message, lambda_entry
from payonce.homes.interfaces import ChoreMessage
from payonce.jobs.services import Services


@lambda_entry
def handler(svc: Services, event: Event, context: object) -> Event:
    def handle(message: Message) -> None:
        subject = msgspec.json.decode(message.body, type=ChoreMessage)
        reconcile(replace(svc, nudges=False), subject.kind, subject.id)

    return each_message(svc, "chores", event, handle)
