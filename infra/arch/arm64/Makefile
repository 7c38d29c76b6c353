# `sam build` runs this from the repository root when the Architecture parameter is arm64.
ARCHITECTURE := arm64
include Makefile
