name: fusion
version: 0.2.0
description: Lets Fusion check each tool call, and offers its tools. Does nothing outside Fusion.
