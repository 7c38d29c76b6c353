"""Makes any history legal for a model.

Repair is deterministic, and a longer history only appends to a shorter one's result: prompt
caches and Claude's signatures depend on that. The notes below are part of what is cached, so
rewording one costs every running thread its cache.
"""

import base64
import binascii
import hashlib
import re
from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from respgate.core.conversation import (
    SEALED,
    Content,
    File,
    Image,
    Message,
    Notices,
    Part,
    ProviderState,
    Request,
    Text,
    ToolCall,
    ToolResult,
    inline,
    text_of,
)
from respgate.core.encoding import to_json
from respgate.core.errors import invalid
from respgate.core.events import Carry
from respgate.core.model import Model, ModelProfile

CONTINUE = Text("Continue.")
_BEGIN = Text("(The conversation starts here.)")
_NO_OUTPUT = (Text("(no output)"),)
_UNANSWERED = (Text("(The call was interrupted and gave no result.)"),)
_IMAGE_FOLLOWS = Text("(The attachment follows the tool results.)")
_NO_IMAGE = Text("[An image was left out here because this model cannot view it.]")
_OLD_IMAGE = Text("[An image was left out here because this model takes only the latest few.]")
_REFUSED_IMAGE = Text("[An image was left out here because the provider could not process it.]")

_IMAGE_MARK = "refused_images.v1"  # A stored format: users' histories hold it.
_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_LEGAL_ID = {
    "portable": re.compile(r"[A-Za-z0-9_-]{1,40}"),
    "nine": re.compile(r"[A-Za-z0-9]{9}"),
    "verbatim": re.compile(r".{1,64}"),
}
_decode_object = msgspec.json.Decoder(dict).decode


def repair(
    messages: tuple[Message, ...], model: Model[ModelProfile], has_tools: bool, notices: Notices
) -> tuple[Message, ...]:
    """See `prepare_request` for the shape of the result."""
    profile = model.profile
    said = next((m.parts for m in reversed(messages) if m.role != "developer"), ())
    if said and said[-1] is SEALED:  # With no task, an agent guesses, or starts more agents.
        raise invalid(
            "This agent's task was encrypted by OpenAI, and no other model can read it. "
            "Give the agent a GPT model, or send it a message of your own.",
            "input",
        )
    states = _states_of(messages, model.origin)
    if marked := _marked_images(state for _, state in states):
        profile = replace(profile, refused_images=profile.refused_images + marked)
    state_from = max((index for index, state in states if state.reset), default=0)
    return _repair(messages, profile, has_tools, notices, model.origin, state_from)


def images_sent(request: Request, profile: ModelProfile) -> dict[tuple[int, ...], str]:
    """The digest of each image that the model gets, oldest first, by its place after repair.

    A place is the index of the message, of the part, and of the content within a tool's result.
    """
    places: dict[tuple[int, ...], str] = {}
    messages = _repair(request.messages, profile, bool(request.tools), set())
    for m, message in enumerate(messages):
        for p, part in enumerate(message.parts):
            for c, content in enumerate(part.content if type(part) is ToolResult else (part,)):
                if type(content) is Image:
                    places[m, p, c] = image_digest(content)
    return places


def image_digest(image: Image) -> str:
    return hashlib.sha256(image.url.encode()).hexdigest()[:16]


def image_marks(profile: ModelProfile) -> list[Carry]:
    """For the end of a reply. The history then tells any process which images to leave out."""
    return [Carry({_IMAGE_MARK: profile.refused_images})] if profile.refused_images else []


def _is_image_mark(state: ProviderState) -> bool:
    return type(state.data) is dict and type(state.data.get(_IMAGE_MARK)) is list


def _is_for_model(state: ProviderState) -> bool:
    return state.data is not None and not _is_image_mark(state)


def _states_of(messages: tuple[Message, ...], origin: str) -> list[tuple[int, ProviderState]]:
    """Each state that `origin` made, with the index of its message."""
    return [
        (index, part)
        for index, message in enumerate(messages)
        for part in message.parts
        if type(part) is ProviderState and part.origin == origin
    ]


def _marked_images(states: Iterable[ProviderState]) -> tuple[str, ...]:
    marks = [state.data[_IMAGE_MARK] for state in states if _is_image_mark(state)]
    return tuple({digest for mark in marks for digest in mark if type(digest) is str})


def _repair(
    messages: tuple[Message, ...],
    profile: ModelProfile,
    has_tools: bool,
    notices: Notices,
    origin: str | None = None,
    state_from: int = 0,
) -> tuple[Message, ...]:
    """Keeps only the state of `origin`, and only from the message at `state_from` on."""
    calls_as_text = profile.calls_need_tools and not has_tools
    origin = None if calls_as_text else origin
    builder = _Builder(profile, calls_as_text, notices)
    builder.read(messages, origin, state_from)
    if profile.max_images and (excess := builder.images - profile.max_images) > 0:
        batch = max(profile.max_images // 2, 1)  # Each batch that goes costs one cache miss.
        builder = _Builder(profile, calls_as_text, notices, -(-excess // batch) * batch)
        builder.read(messages, origin, state_from)
    return builder.finish()


def last_origin(messages: tuple[Message, ...]) -> str | None:
    """The model that made the latest reply, if that reply says."""
    index = last_assistant(messages)
    parts = messages[index].parts if index >= 0 else ()
    return next((part.origin for part in parts if type(part) is ProviderState), None)


def without_state(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    def stays(part: Part) -> bool:
        return type(part) is not ProviderState or _is_image_mark(part)

    return tuple(Message(m.role, tuple(filter(stays, m.parts))) for m in messages)


def last_assistant(messages: tuple[Message, ...]) -> int:
    return next((i for i in reversed(range(len(messages))) if messages[i].role == "assistant"), -1)


class _Step(Struct, gc=False):
    """A reply, and everything that answers it. The first step of a history has no reply."""

    reply: list[Part] = []
    results: list[ToolResult] = []  # One per call, in call order.
    attachments: list[Content] = []  # Media that the results could not hold.
    after: list[Content] = []


class _Builder:
    def __init__(
        self, profile: ModelProfile, calls_as_text: bool, notices: Notices, old_images: int = 0
    ) -> None:
        self.images = 0  # How many of the history's images the model could view.
        self._refused = frozenset(profile.refused_images)
        self._old_images = old_images  # How many of the first are left out.
        self._profile = profile
        self._calls_as_text = calls_as_text
        self._notices = notices
        self._is_legal_id = _LEGAL_ID[profile.call_ids].fullmatch
        self._steps = [_Step()]
        self._ids: dict[str, int] = {}  # Each id sent, and how many later calls wanted it too.
        # By the client's call id: where each call that still lacks a result expects it.
        self._waiting: dict[str, list[tuple[_Step, int]]] = {}

    def read(self, messages: tuple[Message, ...], origin: str | None, state_from: int) -> None:
        last_reply = last_assistant(messages)
        for index, message in enumerate(messages):
            if message.role == "assistant":
                self._assistant(message.parts, origin if index >= state_from else None)
            elif message.role == "developer":
                self._developer(text_of(message.parts))
            else:
                for part in message.parts:
                    if type(part) is ToolResult:
                        self._result(part)
                    elif isinstance(part, Content):
                        self._steps[-1].after += self._content((part,), index > last_reply)

    def _assistant(self, parts: tuple[Part, ...], origin: str | None) -> None:
        step, spoke = _Step(), False
        for part in parts:
            if type(part) is ToolCall:
                step.reply.append(self._call(part, step))
                spoke = True
            elif type(part) is Text and not _is_blank(part.text):
                step.reply.append(part)
                spoke = True
            elif type(part) is ProviderState and part.origin == origin and _is_for_model(part):
                step.reply.append(part)
        if spoke:  # Reasoning alone is what remains of a failed reply.
            self._steps.append(step)

    def _developer(self, text: str) -> None:
        if not _is_blank(text):
            self._steps[-1].after.append(Text(f"<developer_message>\n{text}\n</developer_message>"))

    def finish(self) -> tuple[Message, ...]:
        messages = []
        for step in self._steps:
            if step.reply:
                messages.append(Message("assistant", tuple(step.reply)))
            answer = (*step.results, *step.attachments, *step.after)
            messages.append(Message("user", answer or (CONTINUE if step.reply else _BEGIN,)))
        return tuple(messages)

    def _call(self, call: ToolCall, step: _Step) -> Part:
        if self._calls_as_text:
            return Text(f"[Called the tool {call.name} with {call.arguments}]")
        wanted = call.id
        if wanted in self._ids or not self._is_legal_id(wanted):
            call = replace(call, id=self._other_id(wanted))
        self._ids[call.id] = 0
        try:
            _decode_object(call.arguments)
        except (msgspec.DecodeError, RecursionError):
            call = replace(call, arguments=self._as_object(call.arguments))
        place, waiting = (step, len(step.results)), self._waiting.get(wanted)
        if waiting and waiting[-1][0] is step:
            waiting.append(place)
        else:  # If the id is a repeat, results belong to the latest reply that used it.
            self._waiting[wanted] = [place]
        step.results.append(ToolResult(call.id, _UNANSWERED, call.name))
        return call

    def _result(self, result: ToolResult) -> None:
        content = result.content
        if len(content) != 1 or type(content[0]) is not Text or type(content[0].value) is str:
            content = self._content(content, is_new=False) or _NO_OUTPUT
        waiting = self._waiting.get(result.call_id)
        if not waiting:
            self._steps[-1].after += (Text("[A tool returned the following.]"), *content)
            return
        step, index = waiting.pop(0)
        unanswered = step.results[index]
        name = unanswered.name
        if len(content) > 1 or type(content[0]) is not Text:
            held = (Text, Image) if self._profile.result_images else (Text,)
            if moved := [part for part in content if type(part) not in held]:
                step.attachments += (Text(f"[Attached to the result of {name}:]"), *moved)
                content = (*(part for part in content if type(part) in held), _IMAGE_FOLLOWS)
        step.results[index] = ToolResult(unanswered.call_id, content, name)

    def _other_id(self, wanted: str) -> str:
        """For an id that is illegal or taken."""
        call_id = wanted if self._is_legal_id(wanted) else self._derived_id(wanted)
        while call_id in self._ids:
            self._ids[call_id] += 1
            call_id = self._derived_id(f"{call_id} {self._ids[call_id]}")
        return call_id

    def _derived_id(self, seed: str) -> str:
        digest = hashlib.sha256(seed.encode()).hexdigest()
        return digest[:9] if self._profile.call_ids == "nine" else f"call_{digest[:24]}"

    def _as_object(self, malformed: str) -> str:
        if _is_blank(malformed):
            return "{}"
        self._notices.add("malformed arguments in the history were wrapped")
        return to_json({"malformed_arguments": malformed}).decode()

    def _content(self, parts: Iterable[Content], is_new: bool) -> tuple[Content, ...]:
        kept: list[Content] = []
        for part in parts:
            if isinstance(part, Text):
                if not (isinstance(part.value, str) and _is_blank(part.value)):
                    kept.append(part)
            elif isinstance(part, Image):
                kept.append(self._image(part, is_new))
            else:
                kept.append(self._file(part, is_new))
        return tuple(kept)

    def _image(self, image: Image, is_new: bool) -> Content:
        if image.description and not self._profile.images:
            return Text(image.description)
        data = inline(image.url)
        if data is None and self._profile.images and not self._profile.urls and is_new:
            raise invalid("This model takes images only as base64 data URLs.", "input")
        readable = data.media_type in _IMAGE_TYPES and data.base64 if data else self._profile.urls
        note = _NO_IMAGE
        if self._profile.images and readable:
            self.images += 1
            if self.images <= self._old_images:
                note = _OLD_IMAGE
            elif self._refused and image_digest(image) in self._refused:
                note = _REFUSED_IMAGE
            else:
                return image
        self._notices.add("an image was replaced by a note")
        return note

    def _file(self, file: File, is_new: bool) -> Content:
        data = inline(file.url)
        if data is None or data.media_type == "application/pdf":
            if self._profile.files and (data or self._profile.urls):
                return file
        elif (text := _decoded(data.base64)) is not None:
            return Text(f"[Attached file {file.name}:]\n{text}")
        if is_new:
            forms = "PDF and text files" if self._profile.files else "text files"
            raise invalid(f"This model takes only {forms}, given as base64 `file_data`.", "input")
        self._notices.add("a file was replaced by a note")
        return Text(f"[The file {file.name} was left out because this model cannot read it.]")


def _is_blank(text: str) -> bool:
    return not text or text.isspace()


def _decoded(data: str) -> str | None:
    try:
        return base64.b64decode("".join(data.split()), validate=True).decode("utf-8-sig")
    except (binascii.Error, ValueError):
        return None
