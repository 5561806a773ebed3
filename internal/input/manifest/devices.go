package manifest

import (
	"errors"
	"strings"

	"github.com/samber/lo"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/nodepack/nodepack/binpack"
	"github.com/nodepack/nodepack/internal/model/device"
)

// A deviceTaintRule has the fields that all versions of the kind share.
type deviceTaintRule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		DeviceSelector *struct {
			Driver string `json:"driver"`
			Pool   string `json:"pool"`
			Device string `json:"device"`
		} `json:"deviceSelector"`
		Taint resourcev1.DeviceTaint `json:"taint"`
	} `json:"spec"`
	Status struct{} `json:"status"`
}

// markUnread notes a field of the spec that this release does not know, so that pods which depend on it are refused.
func (e *entry) markUnread() {
	for _, fault := range e.ignored {
		var field strictjson.FieldError
		if errors.As(fault, &field) && strings.HasPrefix(field.FieldPath(), "spec.") && strings.HasPrefix(fault.Error(), "unknown") {
			e.value.SetAnnotations(lo.Assign(e.value.GetAnnotations(), map[string]string{device.UnreadField: field.FieldPath()}))
			return
		}
	}
}

func (r *reader) addDevices(req *binpack.Request) {
	req.DeviceClasses = all[*resourcev1.DeviceClass](r)
	req.ResourceClaims = all[*resourcev1.ResourceClaim](r)
	req.ResourceClaimTemplates = all[*resourcev1.ResourceClaimTemplate](r)
	req.ResourceSlices = all[*resourcev1.ResourceSlice](r)
	for _, rule := range all[*deviceTaintRule](r) {
		if s := rule.Spec.DeviceSelector; s != nil {
			req.DeviceTaintRules = append(req.DeviceTaintRules,
				binpack.DeviceTaintRule{Driver: s.Driver, Pool: s.Pool, Device: s.Device, Taint: rule.Spec.Taint})
		}
	}
	if r.FromScratch {
		// Nobody holds on to the devices of nodes that are left out.
		for _, claim := range req.ResourceClaims {
			claim.Status.ReservedFor = nil
		}
	}
}
