# The least rights, for each namespace that has workloads. With `keda: true`, leave out the last rule.
# The Helm chart makes these by itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tidegate}
rules:
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    resourceNames: [orders]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tidegate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tidegate}
subjects:
  - {kind: ServiceAccount, name: tidegate-coordinator, namespace: tidegate}
