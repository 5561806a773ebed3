apiVersion: v2
name: nodepack
description: Decides what to buy and to remove, beside an unchanged Karpenter
version: 0.1.0
kubeVersion: ">=1.30.0-0"
