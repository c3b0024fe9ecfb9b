# The daemon. Use it through an overlay: ../plain or ../karmada.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: homeward-system
resources: [deployment.yaml, service.yaml, disruption-budget.yaml]
configMapGenerator:
  # Any flag of `homeward run`, as its environment variable. Your own overlay must set HOMEWARD_REPO.
  - name: homeward
    literals:
      - HOMEWARD_REPO=https://git.example/plans.git
      - HOMEWARD_LISTEN=0.0.0.0:8080
      - HOMEWARD_LOG_FORMAT=json
