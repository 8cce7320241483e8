"""A spare: a Python that does ahead what each start of Hermes would do, and then becomes one.

It runs none of Hermes's code and reads no profile until it is given its order, so it serves any
session. The host sends these modules through stdin; nothing is installed.
"""
