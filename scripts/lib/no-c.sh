#!/bin/sh
# Stands in for the C compiler and archiver of another platform. A type check links nothing, but
# the build scripts of SQLite and ring want to find the library that they asked for.
for argument; do
  case $argument in
    -out:* | *.a) : >"${argument#-out:}" ;;
  esac
done
