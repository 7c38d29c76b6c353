#!/bin/sh
# Lambda's exec wrapper. Its arguments are the command of the managed runtime, interpreter first.
# That runtime cannot stream, so respgate's own loop runs in its place unless replies are buffered.
if [ "$AWS_SAM_LOCAL" = true ] || [ "$RESPGATE_INVOKE_MODE" = BUFFERED ]; then
  exec "$@"
fi
cd "$(dirname "$0")" && exec "${1:-python3}" -m respgate.aws
