"""The HTTP API. It has no CORS of its own: preflights reach the function, as they do locally."""

import json

from aws_cdk import RemovalPolicy
from aws_cdk import aws_apigatewayv2 as apigw
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk.aws_apigatewayv2_integrations import HttpLambdaIntegration
from constructs import Construct

from payonce.api import provider_routes
from payonce_cdk import findings
from payonce_cdk.names import Names

# The log has the route's pattern and never the path, since a webhook's path holds its secret.
_ACCESS_LOG = {
    "request_id": "$context.requestId",
    "function_request_id": "$context.integration.requestId",
    "time": "$context.requestTime",
    "ip": "$context.identity.sourceIp",
    "method": "$context.httpMethod",
    "route": "$context.routeKey",
    "status": "$context.status",
    "milliseconds": "$context.responseLatency",
    "error": "$context.integrationErrorMessage",
}


class Gateway(Construct):
    """The API is made before the functions, which need its URL, and is routed to them afterwards."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        names: Names,
        requests_per_second: int,
        log_retention: logs.RetentionDays,
    ) -> None:
        super().__init__(scope, id)
        self.http = apigw.HttpApi(self, "Http", api_name=names.state_machine, create_default_stage=False)
        access_logs = logs.LogGroup(
            self,
            "AccessLogs",
            # Under this prefix, log delivery takes no room in the account's size-limited log policy.
            log_group_name=f"/aws/vendedlogs/{names.state_machine}-api",
            retention=log_retention,
            removal_policy=RemovalPolicy.DESTROY,
        )
        stage = self.http.add_stage(
            "Stage",
            stage_name="$default",
            auto_deploy=True,
            throttle=apigw.ThrottleSettings(
                rate_limit=requests_per_second, burst_limit=2 * requests_per_second
            ),
        ).node.default_child
        assert isinstance(stage, apigw.CfnStage)
        stage.access_log_settings = apigw.CfnStage.AccessLogSettingsProperty(
            destination_arn=access_logs.log_group_arn, format=json.dumps(_ACCESS_LOG)
        )
        findings.accept(self, "APIG4", "The functions check each route's API key, token or webhook secret.")

    def route(self, *, api: lambda_.IFunction, provider_api: lambda_.IFunction) -> None:
        apigw.HttpRoute(
            self,
            "DefaultRoute",
            http_api=self.http,
            route_key=apigw.HttpRouteKey.DEFAULT,
            integration=HttpLambdaIntegration("Api", api),
        )
        integration = HttpLambdaIntegration("ProviderApi", provider_api, scope_permission_to_route=False)
        for route in provider_routes.ROUTES:
            self.http.add_routes(
                path=route.path, methods=[apigw.HttpMethod[route.method]], integration=integration
            )
