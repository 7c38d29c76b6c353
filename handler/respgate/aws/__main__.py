"""What stream.sh starts."""

from respgate.aws.start import stream_forever

stream_forever()
