apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: alcove
handler: alcove
# What a zone's kernel and helpers take beside the pod's own containers.
overhead:
  podFixed:
    cpu: 100m
    memory: 64Mi
scheduling:
  nodeSelector:
    feature.node.kubernetes.io/alcove: "true"
