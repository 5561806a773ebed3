package autoscaler

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodepack/nodepack/binpack"
)

// deviceInformers returns none for a cluster before Kubernetes 1.34, or an account that may not list device classes.
// Pods with claims are then left out.
func (c *cluster) deviceInformers(ctx context.Context) ([]cache.SharedIndexInformer, error) {
	_, err := c.Client.ResourceV1().DeviceClasses().List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing device classes: %w", err)
	}
	c.hasDevices = true
	api := c.informers.Resource().V1()
	return []cache.SharedIndexInformer{
		api.DeviceClasses().Informer(), api.ResourceClaims().Informer(), api.ResourceClaimTemplates().Informer(), api.ResourceSlices().Informer(),
	}, nil
}

func (c *cluster) addDevices(req *binpack.Request, errs *error) {
	if !c.hasDevices {
		return
	}
	api := c.informers.Resource().V1()
	req.DeviceClasses = all(api.DeviceClasses().Lister(), errs)
	req.ResourceClaims = all(api.ResourceClaims().Lister(), errs)
	req.ResourceClaimTemplates = all(api.ResourceClaimTemplates().Lister(), errs)
	req.ResourceSlices = all(api.ResourceSlices().Lister(), errs)
}
