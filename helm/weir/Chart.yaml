apiVersion: v2
name: weir
description: A Kubernetes operator and streaming SQL engine
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.29.0-0'
