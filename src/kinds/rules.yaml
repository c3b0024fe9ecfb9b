# The built-in rules, in the form of a plan's kindRules. Each comment names the code that the rule agrees with.
#
# Whatever its rule, an object is not healthy while its observedGeneration is behind. None of these has `failed`, since
# each of these controllers goes on trying, and may yet succeed.

# Argo Rollouts: GetRolloutPhase. A Rollout that is paused halfway is Available too. `spec.paused` stops no pods.
- apiVersion: argoproj.io/v1alpha1
  kind: Rollout
  current: status.phase == 'Healthy'
  stop: {spec: {replicas: 0}}

# KEDA: the reconcilers of both kinds. A ScaledObject is stopped like this only if the plan leaves its workload out.
# Otherwise it is paused, and the workload is stopped.
- apiVersion: keda.sh/v1alpha1
  kind: ScaledObject
  current: &ready status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
  stop: {metadata: {annotations: {autoscaling.keda.sh/paused-replicas: "0"}}}
  stopped: status.pausedReplicaCount == 0
- apiVersion: keda.sh/v1alpha1
  kind: ScaledJob
  current: *ready
  stop: {metadata: {annotations: {autoscaling.keda.sh/paused: "true"}}}
  stopped: status.conditions.exists(c, c.type == 'Paused' && c.status == 'True')

# CloudNativePG: PhaseHealthy, and the hibernation package. Its scale subresource cannot go to zero.
- apiVersion: postgresql.cnpg.io/v1
  kind: Cluster
  current: status.phase == 'Cluster in healthy state' && status.readyInstances >= spec.instances
  stop: {metadata: {annotations: {cnpg.io/hibernation: "on"}}}
  stopped: status.conditions.exists(c, c.type == 'cnpg.io/hibernation' && c.status == 'True')

# The Prometheus operator: its Condition type, in which Available may also be Degraded. The scale subresource of a
# Prometheus is its shards, and `spec.paused` only stops the operator.
- apiVersion: monitoring.coreos.com/v1
  kind: Prometheus
  current: &available >-
    ['Available', 'Reconciled'].all(wanted, status.conditions.exists(c,
      c.type == wanted && c.status == 'True' && c.?observedGeneration.orValue(metadata.generation) >= metadata.generation))
  stop: {spec: {replicas: 0}}
  stopped: status.replicas == 0
- apiVersion: monitoring.coreos.com/v1
  kind: Alertmanager
  current: *available
  stop: {spec: {replicas: 0}}
  stopped: status.replicas == 0

# cert-manager: CertificateConditionReady and IssuerConditionReady. A Certificate stays Ready while it is renewed.
- {apiVersion: cert-manager.io/v1, kind: Certificate, current: *ready}
- {apiVersion: cert-manager.io/v1, kind: Issuer, current: *ready}
- {apiVersion: cert-manager.io/v1, kind: ClusterIssuer, current: *ready}

# Knative Serving: Service.IsReady. A Service has no field that stops it.
- {apiVersion: serving.knative.dev/v1, kind: Service, current: *ready}

# Flux: the status of both kinds. Suspending one stops no pods.
- apiVersion: kustomize.toolkit.fluxcd.io/v1
  kind: Kustomization
  current: *ready
- apiVersion: helm.toolkit.fluxcd.io/v2
  kind: HelmRelease
  current: *ready

# The Gateway API: the condition types in gateway_types.go, gatewayclass_types.go and shared_types.go. An
# observedGeneration of 0 is one that was not filled in.
- apiVersion: gateway.networking.k8s.io/v1
  kind: GatewayClass
  current: >-
    status.conditions.exists(c, c.type == 'Accepted' && c.status == 'True'
      && (c.?observedGeneration.orValue(0) == 0 || c.observedGeneration >= metadata.generation))
- apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  current: >-
    ['Accepted', 'Programmed'].all(wanted, status.conditions.exists(c, c.type == wanted && c.status == 'True'
      && (c.?observedGeneration.orValue(0) == 0 || c.observedGeneration >= metadata.generation)))
    && status.?listeners.orValue([]).all(listener, listener.?conditions.orValue([]).all(c,
      !(c.type in ['Accepted', 'Programmed', 'ResolvedRefs']) || c.status == 'True'))

# Each parent of a route must accept it, and one that does not exist reports nothing at all. Controllers differ in which
# defaults they write into their answer, and some never remove the answer of a parent that is no longer named.
- apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  current: &accepted >-
    spec.?parentRefs.orValue([]).all(parent,
      [status.parents.filter(answer,
        answer.parentRef.name == parent.name
        && answer.parentRef.?kind.orValue('Gateway') == parent.?kind.orValue('Gateway')
        && answer.parentRef.?namespace.orValue(metadata.namespace) == parent.?namespace.orValue(metadata.namespace)
        && ['sectionName', 'port'].all(field,
          !(field in parent) || !(field in answer.parentRef) || answer.parentRef[field] == parent[field]))
      ].all(answers,
        answers.exists(answer, answer.conditions.exists(c, c.type == 'Accepted'))
        && answers.all(answer, answer.conditions.all(c,
          c.type in ['Accepted', 'ResolvedRefs', 'Programmed']
            ? c.status == 'True' && (c.?observedGeneration.orValue(0) == 0 || c.observedGeneration >= metadata.generation)
            : c.type != 'PartiallyInvalid' || c.status != 'True'))))
- {apiVersion: gateway.networking.k8s.io/v1, kind: GRPCRoute, current: *accepted}
- {apiVersion: gateway.networking.k8s.io/v1, kind: TLSRoute, current: *accepted}
- {apiVersion: gateway.networking.k8s.io/v1alpha2, kind: TCPRoute, current: *accepted}
- {apiVersion: gateway.networking.k8s.io/v1alpha2, kind: UDPRoute, current: *accepted}
