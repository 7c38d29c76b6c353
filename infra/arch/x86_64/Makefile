# `sam build` runs this from the repository root when the Architecture parameter is x86_64.
ARCHITECTURE := x86_64
include Makefile
