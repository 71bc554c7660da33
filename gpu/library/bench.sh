#!/bin/sh
# A checked launch beside cuLaunchKernel and cudarc, and copies beside the driver's own.
exec "$BUNDLE/library/bin/launch" --gpu
