"""A scripted stand-in for the Anthropic, OpenAI (Responses and Chat) and Gemini APIs, on loopback.

The last line of the newest prompt is the script: a label, then directives, joined by " ;; ".

    RUN: <command>         call the shell tool
    WRITE: <path> <text>   call the tool that writes a file
    TOOL: <name> <json>    call any tool; write " ;;; " for " ;; " in a subagent's prompt
    PARALLEL:              make all calls in one reply, not one call a reply
    THINK:                 open each reply with thinking
    SLEEP: <seconds>       wait before each reply
    FAIL: <status>         answer with that HTTP error

Once no call is left, the reply is "reply to <label>". A text of four lines or more, such as a
conversation to summarize, is answered with "a digest".

Usage: mock_model.py LOG. It prints its port, and logs each request for a reply as
{"shown": [{"role", "text"}], "aside": bool, "seconds": float, "body": ...}, the same for every API.
"""

import json
import re
import sys
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# The role is user, assistant, call, result, thinking, or context for what the agent adds itself.
Shown = tuple[str, str]

THOUGHT = "private pondering"
SEAL = "c2VhbGVkLXRob3VnaHQ="
CONTEXT = re.compile(
    r"\s*(<(system-reminder|environment_context|session_context|hook_context)>|# AGENTS\.md)"
)
# What Copilot CLI puts around a prompt, in the same message.
WRAPPER = re.compile(r"<(current_datetime|system_reminder)>.*?</\1>", re.DOTALL)


@dataclass
class Reply:
    """What the model answers: calls as (verb, argument), or else text."""

    calls: list[tuple[str, str]]
    text: str
    thinks: bool


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def said(role: str, text: str) -> Shown:
    if role in ("assistant", "model"):
        return "assistant", text
    return "user" if role == "user" and not CONTEXT.match(text) else "context", text


def named_events(events: list[Json]) -> str:
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


class Api(ABC):
    """One request, in one vendor's format."""

    def __init__(self, body: Json, path: str) -> None:
        self.body = body
        self.streams = bool(body.get("stream")) or "streamGenerateContent" in path

    @abstractmethod
    def shown(self) -> Iterator[Shown]:
        """The conversation in the request."""

    @abstractmethod
    def render(self, reply: Reply) -> str:
        """The body of the response."""

    def is_aside(self) -> bool:
        """Whether the agent asks for its own ends, such as a title."""
        return not self.streams


class Anthropic(Api):
    def shown(self) -> Iterator[Shown]:
        roles = {"tool_use": "call", "tool_result": "result", "thinking": "thinking"}
        for message in self.body["messages"]:
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                if "text" in block:
                    yield said(message["role"], block["text"])
                else:
                    yield roles.get(block["type"], "context"), json.dumps(block)

    def is_aside(self) -> bool:
        return "format" in self.body.get("output_config", {})

    @staticmethod
    def call(verb: str, argument: str) -> Json:
        first, _, rest = argument.partition(" ")
        if verb == "RUN":
            name, fields = "Bash", {"command": argument}
        elif verb == "WRITE":
            name, fields = "Write", {"file_path": first, "content": rest + "\n"}
        else:
            name, fields = first, json.loads(rest)
        return {"type": "tool_use", "id": new_id("toolu"), "name": name, "input": fields}

    def render(self, reply: Reply) -> str:
        blocks = [self.call(*call) for call in reply.calls] or [{"type": "text", "text": reply.text}]
        if reply.thinks:
            blocks.insert(0, {"type": "thinking", "thinking": THOUGHT, "signature": SEAL})
        usage = {"input_tokens": 100, "output_tokens": 10}
        ending = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
        message = {"id": new_id("msg"), "type": "message", "role": "assistant", "usage": usage}
        message |= {"model": self.body["model"]}
        if not self.streams:
            return json.dumps(message | ending | {"content": blocks})
        events: list[Json] = [{"type": "message_start", "message": message | {"content": []}}]
        for index, block in enumerate(blocks):
            if block["type"] == "tool_use":
                start: Json = block | {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
            else:
                keys = [key for key in block if key != "type"]
                start = block | dict.fromkeys(keys, "")
                deltas = [{"type": f"{key}_delta", key: block[key]} for key in keys]
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events.append({"type": "message_delta", "delta": ending, "usage": usage})
        return named_events([*events, {"type": "message_stop"}])


class OpenAi(Api):
    def shown(self) -> Iterator[Shown]:
        for item in self.body["input"]:
            kind = item.get("type", "message")
            if kind == "message":
                yield from (said(item["role"], part.get("text", "")) for part in item["content"])
            elif kind == "reasoning":
                yield "thinking", json.dumps(item)
            elif kind.endswith(("_call", "_call_output")):
                yield "call" if kind.endswith("_call") else "result", json.dumps(item)

    def is_aside(self) -> bool:
        return "format" in (self.body.get("text") or {})

    @staticmethod
    def call(verb: str, argument: str) -> Json:
        first, _, rest = argument.partition(" ")
        if verb == "RUN":
            name, fields = "exec_command", json.dumps({"cmd": argument, "login": False})
        elif verb == "WRITE":
            patch = f"*** Begin Patch\n*** Add File: {first}\n+{rest}\n*** End Patch"
            name, fields = "apply_patch", json.dumps(patch)
        else:
            name, fields = first, rest
        # Current models reach every tool through one that runs JavaScript.
        call = {"type": "custom_tool_call", "id": new_id("ctc"), "call_id": new_id("call")}
        return call | {"name": "exec", "input": f"text(await tools.{name}({fields}))"}

    def render(self, reply: Reply) -> str:
        content = [{"type": "output_text", "text": reply.text}]
        message = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
        items = [self.call(*call) for call in reply.calls] or [message]
        if reply.thinks:
            thought = {"summary": [{"type": "summary_text", "text": THOUGHT}]}
            items.insert(0, {"type": "reasoning", "id": new_id("rs"), "encrypted_content": SEAL} | thought)
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        response = {"id": new_id("resp"), "usage": usage}
        return named_events(
            [
                {"type": "response.created", "response": response},
                *({"type": "response.output_item.done", "item": item} for item in items),
                {"type": "response.completed", "response": response},
            ]
        )


class Chat(Api):
    """Several agents use this one, each with tools of its own."""

    def shown(self) -> Iterator[Shown]:
        for message in self.body["messages"]:
            content = message.get("content") or ""
            if message["role"] == "tool":
                yield "result", json.dumps(message)
                continue
            if message.get("reasoning_content"):
                yield "thinking", message["reasoning_content"]
            for part in [{"text": content}] if isinstance(content, str) else content:
                text = part.get("text", "")
                yield from (("context", wrapper[0]) for wrapper in WRAPPER.finditer(text))
                if rest := WRAPPER.sub("", text).strip():
                    yield said(message["role"], rest)
            yield from (("call", json.dumps(call)) for call in message.get("tool_calls") or [])

    def is_aside(self) -> bool:
        return "Reply with only the title" in json.dumps(self.body["messages"][-1])

    def call(self, verb: str, argument: str) -> Json:
        tools = {tool["function"]["name"]: tool["function"] for tool in self.body["tools"]}
        first, _, rest = argument.partition(" ")
        if verb == "RUN":
            name, fields = "bash" if "bash" in tools else "shell", {"command": argument}
            if "description" in tools[name]["parameters"].get("required", []):
                fields["description"] = "scripted"
        elif verb == "WRITE" and "create" in tools:
            name, fields = "create", {"path": first, "file_text": rest + "\n"}
        elif verb == "WRITE":
            name, fields = "write", {"path": first, "content": rest + "\n"}
        else:
            name, fields = first, json.loads(rest)
        function = {"name": name, "arguments": json.dumps(fields)}
        return {"id": new_id("call"), "type": "function", "function": function}

    def render(self, reply: Reply) -> str:
        message: Json = {"role": "assistant"}
        if reply.thinks:
            message["reasoning_content"] = THOUGHT
        if reply.calls:
            message["tool_calls"] = [self.call(*call) | {"index": n} for n, call in enumerate(reply.calls)]
        elif "## Objective" in json.dumps(self.body["messages"][-1]):
            # OpenCode keeps a compaction only if it has the form that it asked for.
            message["content"] = f"## Objective\n- {reply.text}"
        else:
            message["content"] = reply.text
        usage: Json = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        usage["prompt_tokens_details"] = {"cached_tokens": 40}
        usage["completion_tokens_details"] = {"reasoning_tokens": 3}
        head = {"id": new_id("chatcmpl"), "created": 0, "model": self.body["model"]}
        ending = {"index": 0, "finish_reason": "tool_calls" if reply.calls else "stop"}
        if not self.streams:
            choices = [ending | {"message": message}]
            return json.dumps(head | {"object": "chat.completion", "choices": choices, "usage": usage})
        head["object"] = "chat.completion.chunk"
        chunks = [head | {"choices": [{"index": 0, "delta": {key: message[key]}}]} for key in message]
        chunks.append(head | {"choices": [ending | {"delta": {}}], "usage": usage})
        return "".join(f"data: {chunk}\n\n" for chunk in [*map(json.dumps, chunks), "[DONE]"])


class Gemini(Api):
    def shown(self) -> Iterator[Shown]:
        for turn in self.body["contents"]:
            for part in turn["parts"]:
                if part.get("thought"):
                    yield "thinking", json.dumps(part)
                elif "text" in part:
                    yield said(turn["role"], part["text"])
                else:
                    yield "call" if "functionCall" in part else "result", json.dumps(part)

    @staticmethod
    def call(verb: str, argument: str) -> Json:
        first, _, rest = argument.partition(" ")
        if verb == "RUN":
            name, fields = "run_shell_command", {"command": argument}
        elif verb == "WRITE":
            name, fields = "write_file", {"file_path": first, "content": rest + "\n"}
        else:
            name, fields = first, json.loads(rest)
        return {"functionCall": {"name": name, "args": fields}}

    def render(self, reply: Reply) -> str:
        text = reply.text
        if "<state_snapshot>" in json.dumps(self.body.get("systemInstruction")):
            text = f"<state_snapshot>{text}</state_snapshot>"
        parts = [self.call(*call) for call in reply.calls] or [{"text": text}]
        if reply.thinks:
            parts = [{"text": THOUGHT, "thought": True}, parts[0] | {"thoughtSignature": SEAL}, *parts[1:]]
        # A compression is kept only if it seems to save tokens.
        tokens = len(json.dumps(self.body)) // 4
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": 1, "totalTokenCount": tokens + 1}
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        response = json.dumps({"candidates": [candidate], "usageMetadata": usage})
        return f"data: {response}\n\n" if self.streams else response


def follow_script(shown: list[Shown], is_aside: bool) -> Reply | int:
    """Returns the reply that the newest prompt asks for, or the status to fail with."""
    start = max((index for index, (role, _) in enumerate(shown) if role == "user"), default=None)
    lines = [] if start is None else shown[start][1].strip().splitlines()
    if is_aside or not 0 < len(lines) < 4:
        return Reply([], "a digest", thinks=False)
    label, *directives = (part.replace(" ;;; ", " ;; ") for part in lines[-1].split(" ;; "))
    script = [(verb, rest.strip()) for verb, _, rest in (d.partition(":") for d in directives)]
    options = dict(script)
    time.sleep(float(options.get("SLEEP", 0)))
    if "FAIL" in options:
        return int(options["FAIL"])
    made = sum(role == "call" for role, _ in shown[start:])
    calls = [step for step in script if step[0] in ("RUN", "WRITE", "TOOL")][made:]
    return Reply(calls if "PARALLEL" in options else calls[:1], f"reply to {label}", "THINK" in options)


class Handler(BaseHTTPRequestHandler):
    log_lock = threading.Lock()

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = self.path.partition("?")[0].lower()
        apis: dict[str, type[Api]] = {"/messages": Anthropic, "/responses": OpenAi, "content": Gemini}
        apis["/chat/completions"] = Chat
        api = next((kind(body, self.path) for end, kind in apis.items() if route.endswith(end)), None)
        if api is None:
            tokens = len(json.dumps(body)) // 4
            counts = json.dumps({"input_tokens": tokens, "totalTokens": tokens})
            self.send(200 if route.endswith("tokens") else 404, counts)
            return
        shown = list(api.shown())
        entry = {"shown": [{"role": role, "text": text} for role, text in shown], "body": body}
        with self.log_lock, Path(sys.argv[1]).open("a", encoding="utf-8") as log:
            facts = {"aside": api.is_aside(), "seconds": time.monotonic()}
            log.write(json.dumps(entry | facts) + "\n")
        reply = follow_script(shown, api.is_aside())
        if isinstance(reply, int):
            error = {"type": "invalid_request_error", "message": "scripted failure"}
            self.send(reply, json.dumps({"type": "error", "error": error}))
        else:
            self.send(200, api.render(reply), streams=api.streams)

    def send(self, status: int, text: str, streams: bool = False) -> None:
        data = text.encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:
            pass  # The user interrupted the turn.

    def log_message(self, format: str, *args: object) -> None:
        """Stays silent, so that a test's output is its own."""


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
