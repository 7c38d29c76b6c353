"""Requests that the tests of each way of running share."""

import json

import httpx2

from tests.aws.account import TOKEN


def ask(url, text, *, token=TOKEN, **fields):
    headers = {"authorization": f"Bearer {token}"}
    body = {"input": text, **fields}
    return httpx2.post(f"{url}v1/responses", json=body, headers=headers, timeout=60)


def events(lines):
    for line in lines:
        if line.startswith("data: {"):
            yield json.loads(line.removeprefix("data: "))


def text_of(response):
    messages = (item for item in response["output"] if item["type"] == "message")
    return "".join(part["text"] for message in messages for part in message["content"])
