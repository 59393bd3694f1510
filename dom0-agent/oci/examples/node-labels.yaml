# For Node Feature Discovery. Alcove's driver loads only under its hypervisor, so a node that falls
# back to plain Linux loses the label.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: alcove
spec:
  rules:
    - name: alcove
      labels:
        feature.node.kubernetes.io/alcove: "true"
      matchFeatures:
        - feature: kernel.loadedmodule
          matchExpressions:
            alcove: {op: Exists}
