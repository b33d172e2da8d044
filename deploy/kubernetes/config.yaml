# One file for each pod. To add a gateway, add its file and raise `replicas` in gateways.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: forewarn-config
data:
  forewarn-0.toml: |
    name = "north"
    model = "/models/model.onnx"

    [broker]
    url = "mqtts://mosquitto:8883"
    ca_file = "/secrets/ca.pem"
    username = "gateway"
    password_file = "/secrets/gateway.password"

    [topics]
    readings = "sensors/north/{machine}"
    events = "forewarn/events/north/{machine}"

  forewarn-1.toml: |
    name = "south"
    model = "/models/model.onnx"

    [broker]
    url = "mqtts://mosquitto:8883"
    ca_file = "/secrets/ca.pem"
    username = "gateway"
    password_file = "/secrets/gateway.password"

    [topics]
    readings = "sensors/south/{machine}"
    events = "forewarn/events/south/{machine}"
