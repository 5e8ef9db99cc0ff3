// Package vpc lets flanneld compile without Tencent Cloud's client.
//
// It has only the names that flanneld's backend for that cloud mentions. The lab never selects that backend.
package vpc

import "errors"

var errLeftOut = errors.New("the lab's flanneld was built without Tencent Cloud's client")

type Filter struct {
	Name   *string
	Values []*string
}

type Route struct {
	RouteId, DestinationCidrBlock, GatewayId, GatewayType, RouteType *string
	Enabled                                                          *bool
}

type RouteTable struct {
	RouteTableId *string
	RouteSet     []*Route
}

type Request struct {
	Filters      []*Filter
	RouteTableId *string
	Routes       []*Route
}

type Reply struct {
	Response struct{ RouteTableSet []*RouteTable }
}

type Client struct{}

func NewClientWithSecretId(_, _, _ string) (*Client, error) { return nil, errLeftOut }

func NewDescribeRouteTablesRequest() *Request { return &Request{} }
func NewCreateRoutesRequest() *Request        { return &Request{} }
func NewDeleteRoutesRequest() *Request        { return &Request{} }

func (*Client) DescribeRouteTables(*Request) (*Reply, error) { return nil, errLeftOut }
func (*Client) CreateRoutes(*Request) (*Reply, error)        { return nil, errLeftOut }
func (*Client) DeleteRoutes(*Request) (*Reply, error)        { return nil, errLeftOut }
