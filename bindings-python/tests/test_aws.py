"""The `aws` functions."""

import json

import pytest

from kuberefit import InputError, aws

ANNOTATIONS = {"service.beta.kubernetes.io/aws-load-balancer-internal": "true"}
SERVICE = {"kind": "Service", "metadata": {"annotations": ANNOTATIONS}, "spec": {"type": "LoadBalancer"}}
PLACE = {"VpcId": "vpc-1", "AvailabilityZone": "eu-west-1a"}
SUBNETS = json.dumps({"Subnets": [{"SubnetId": "subnet-0a", "AvailableIpAddressCount": 3, **PLACE}]})


def test_a_predicted_failure_is_found_again_in_a_log_and_an_event():
    assert aws.controller(SERVICE) == "cloud-provider-aws"
    selection = aws.select(SERVICE, [SUBNETS], cluster_name="prod", controller_version="1.30", vpc="vpc-1")
    assert selection["table"][0]["lacks"] == 5
    assert "only candidate in its zone" in selection["text"]
    assert selection["failure"]
    message = selection["failure"]["message"]
    [logged] = aws.read_log(f"\n{message}")
    assert (logged["kind"], logged["subnet"], logged["line"]) == ("not-enough-ips", "subnet-0a", 2)
    assert aws.read_event({"kind": "Event", "message": message}) == {**logged, "line": None}
    assert aws.read_event({"kind": "Event", "message": "Ensured load balancer"}) is None


def test_a_subnet_in_use_needs_no_free_addresses():
    assert aws.select(SERVICE, [SUBNETS], current_subnets=["subnet-0a"])["failure"] is None


def test_an_error_names_the_output_at_fault():
    with pytest.raises(InputError, match=r"outputs\[1\], line 1") as raised:
        aws.select(SERVICE, [SUBNETS, "SUBNETS\teu-west-1a"])
    assert raised.value.code == "aws-invalid"
