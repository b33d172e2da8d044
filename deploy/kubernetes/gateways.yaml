# Each pod is one gateway, with its own part of the fleet and its own volume. They are not copies
# of one another, so never put an autoscaler on this.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: forewarn
spec:
  replicas: 2
  serviceName: forewarn
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: forewarn}
  template:
    metadata:
      labels: {app.kubernetes.io/name: forewarn}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: forewarn}
      containers:
        - name: gateway
          image: forewarn:0.1.0 # build deploy/container, and name your own registry here
          args:
            - serve
            - --config=/etc/forewarn/$(POD).toml
            - --state=/var/lib/forewarn/state
            - --listen=0.0.0.0:9788
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: http, containerPort: 9788}
          # HTTP answers only once the state is recovered.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          # Not /readyz: a restart brings back neither a broker nor room on the disk.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/forewarn, readOnly: true}
            - {name: models, mountPath: /models, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: state, mountPath: /var/lib/forewarn}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: forewarn-config}}
        - {name: models, configMap: {name: forewarn-models}}
        - {name: secrets, secret: {secretName: forewarn-broker, defaultMode: 288}} # 0440
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        # Block storage: SQLite is not safe on a network file system.
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi} # twice recording.max_size_mb
