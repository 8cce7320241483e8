name: hermes-shim
description: Starts the shim when Hermes connects to it. Installed by `fusion-hermes setup --shim`.
