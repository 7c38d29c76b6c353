"""The handler for buffered stacks and `sam local`. When replies stream, stream.sh runs instead."""

from respgate.aws.start import buffered_handler

handler = buffered_handler()
