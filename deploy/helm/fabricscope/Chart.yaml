apiVersion: v2
name: fabricscope
description: Finds the port to fix in a RoCE or InfiniBand fabric
version: 0.1.0
appVersion: 0.1.0
# A collector takes its shard number from the pod-index label.
kubeVersion: ">=1.28.0-0"
