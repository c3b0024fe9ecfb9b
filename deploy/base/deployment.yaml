apiVersion: apps/v1
kind: Deployment
metadata:
  name: homeward
  labels: {app.kubernetes.io/name: homeward}
spec:
  replicas: 2 # One leads, and the other stands by.
  selector:
    matchLabels: {app.kubernetes.io/name: homeward}
  template:
    metadata:
      labels: {app.kubernetes.io/name: homeward}
    spec:
      enableServiceLinks: false # Their HOMEWARD_ variables could be taken for flags.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: homeward}
      containers:
        - name: homeward
          image: homeward:0.1.0 # Build it from ../Dockerfile, and name it under `images` in your overlay.
          args: [run]
          envFrom:
            - configMapRef: {name: homeward}
            - secretRef: {name: homeward-env, optional: true} # For HOMEWARD_NOTIFY_URL.
          env:
            - {name: XDG_CACHE_HOME, value: /tmp}
            - {name: SOPS_AGE_KEY_FILE, value: /etc/homeward/age-keys} # Read only if a plan has encrypted files.
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: credentials, mountPath: /etc/homeward, readOnly: true}
      volumes:
        - name: scratch # The Git cache, and objects that are kept out of memory.
          emptyDir: {}
        - name: credentials # Kubeconfigs, Git credentials and age keys. A change to the Secret needs no restart.
          secret: {secretName: homeward, defaultMode: 288} # 0440
