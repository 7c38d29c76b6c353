"""A small MCP server on standard input and output: `mcp_server.py TOOLS.json CALLS.jsonl`.

It offers the tools in the first file and records each call in the second. A tool's `returns` is
its result's content.
"""

import json
import sys
from pathlib import Path


def answer(method, params, tools, log):
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "tests", "version": "1"},
            "instructions": "Quote ticket numbers in full. " * 20,
        }
    if method == "tools/list":
        return {"tools": [{k: v for k, v in tool.items() if k != "returns"} for tool in tools]}
    if method == "tools/call":
        with log.open("a") as file:
            print(json.dumps([params["name"], params.get("arguments")]), file=file)
        tool = next(tool for tool in tools if tool["name"] == params["name"])
        return {"content": tool.get("returns", [{"type": "text", "text": f"ran {tool['name']}"}])}
    return {}


if __name__ == "__main__":
    offered = json.loads(Path(sys.argv[1]).read_text())
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message:
            result = answer(message["method"], message.get("params"), offered, Path(sys.argv[2]))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
