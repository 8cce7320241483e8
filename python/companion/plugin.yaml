name: fusion
description: Lets Fusion check each tool call, and offers its tools. Does nothing outside Fusion.
# Hermes loads a bundled plugin of this kind without being told to in config.yaml.
kind: backend
